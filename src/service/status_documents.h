#pragma once

#include "base/json_file.h"
#include "catalog/catalog.h"

// What other servers' protocols say of the catalog. HTTP sends these as they are, and gRPC reads them into messages.
namespace portent {

// GET /v1/models/{m}, as TensorFlow Serving's, KServe's and OpenAI's clients each expect it.
Json ModelStatusDocument(const ModelStatus& model, std::string_view version);

Json OpenAiModelList(std::span<const ModelStatus> models);

Json ServerMetadata();
Json RepositoryIndex(std::span<const ModelStatus> models, bool only_ready);

// An empty `version` stands for all of them.
Json ModelStatistics(std::span<const ModelStatus> models, std::string_view version);

// An error unless the version, or the default, would answer a request.
Result<void> CheckServes(const Catalog& catalog, const ModelName& name);

}  // namespace portent

#pragma once

#include "base/json_file.h"
#include "catalog/catalog.h"

// What Portent says of models in its own terms, to the console and in `portent inspect --json`.
namespace portent {

Json CatalogDocument(std::string_view project, std::span<const ModelStatus> models);

Json SignatureDocument(const Model& model);

}  // namespace portent

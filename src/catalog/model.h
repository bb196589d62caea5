#pragma once

#include <memory>
#include <variant>

#include "catalog/layout.h"
#include "generate/language_model.h"
#include "predict/predictor.h"

namespace portent {

using Model = std::variant<std::shared_ptr<Predictor>, std::shared_ptr<LanguageModel>>;

struct LoadOptions {
  size_t threads = 1;
  Limits limits{};
  std::function<void(Task)> post_nearby{};  // See Predictor::Options.
};

Result<Model> LoadModel(const ModelFile& file, const LoadOptions& options);

// A line for each input and output, or the decoder and its context.
std::vector<std::string> Describe(const Model& model);

}  // namespace portent

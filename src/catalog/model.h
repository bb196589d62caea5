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
  Device device = Device::kAuto;
  Limits limits{};
  std::filesystem::path models{};           // Where a model that is given by name is looked for.
  std::filesystem::path safety_model{};     // For language models whose portent.toml names none.
  std::function<void(Task)> post_nearby{};  // See Predictor::Options.
  bool trial = false;                       // See DecoderOptions.
  std::shared_ptr<ModelMetrics> metrics{};
  // For a model that came through the API. Its settings may name nothing outside its own folder, except a model in
  // `models`; in a project of its own, not even that.
  bool confined = false;
  bool own_project = false;
  // Vets a further file that the model brings in, which is its safety classifier.
  std::function<Result<void>(const ModelFile&)> try_first{};
};

Result<Model> LoadModel(const ModelFile& file, const LoadOptions& options);

// For a command, whose error should say which file it is about.
Result<Model> LoadNamingFile(const ModelFile& file, const LoadOptions& options);

// `name` is as for FindOneModel.
Result<std::shared_ptr<Predictor>> LoadTensorModel(const std::filesystem::path& name, const LoadOptions& options);
Result<std::shared_ptr<LanguageModel>> LoadLanguageModel(const std::filesystem::path& name, const LoadOptions& options);

// Empty for a failure that the specification has no value for.
std::optional<LoadModelResult> ToLoadModelResult(const Error& error);

// A line for each input, output and step of processing, or the decoder and its context.
std::vector<std::string> Describe(const Model& model);

}  // namespace portent

#include "service/model_documents.h"

#include "formats/example_request.h"

namespace portent {
namespace {

Json VersionDocument(const ModelStatus& model, const VersionStatus& version) {
  using enum VersionStatus::State;
  Json document = {{"name", version.name.version},
                   {"state", version.state == kFailed  ? "FAILED"
                             : model.unloaded          ? "UNLOADED"
                             : version.state == kReady ? "READY"
                                                       : "LOADING"}};
  if (!version.error.empty()) document["error"] = version.error;
  return document;
}

Json TensorList(std::span<const TensorSpec> specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    list.push_back({{"name", spec.name},
                    {"dtype", fmt::to_string(spec.dtype)},
                    {"shape", spec.shape ? Json(*spec.shape) : Json()},
                    {"type", Describe(spec)}});
  }
  return list;
}

Json Details(const Predictor& predictor) {
  const Pipeline& model = predictor.pipeline();
  return {
      {"kind", "tensor"},
      {"inputs", TensorList(model.graph.inputs)},
      {"outputs", TensorList(model.graph.outputs)},
      {"takes", model.image   ? "images"
                : model.text  ? "texts"
                : model.table ? "rows"
                              : "tensors"},
      {"gives", !model.head          ? "tensors"
                : model.head->embeds ? "embeddings"
                                     : "scores"},
      {"top_k", model.head ? model.head->top_k : 0},
      {"example", ExampleRequest(model).transform([](const std::string& body) { return Json(body); }).value_or({})}};
}

Json Details(const LanguageModel& model) {
  return {{"kind", "language"},
          {"decoder", model.info().name},
          {"context_tokens", model.info().context_size},
          {"safety_categories", model.SafetyCategories()}};
}

}  // namespace

Json CatalogDocument(std::string_view project, std::span<const ModelStatus> models) {
  Json list = Json::array();
  for (const ModelStatus& model : models) {
    const VersionStatus* chosen = model.Find("");
    Json versions = Json::array();
    for (const VersionStatus& version : model.versions) versions.push_back(VersionDocument(model, version));
    list.push_back({{"name", model.name.model},
                    {"kind", chosen != nullptr && chosen->Is(ModelKind::kLanguage) ? "language" : "tensor"},
                    {"defaultVersion", chosen != nullptr ? Json(chosen->name.version) : Json()},
                    {"versions", std::move(versions)}});
  }
  return {{"project", project}, {"models", std::move(list)}};
}

Json SignatureDocument(const Model& model) {
  Json document = std::visit([](const auto& loaded) { return Details(*loaded); }, model);
  document["description"] = Describe(model);
  return document;
}

}  // namespace portent

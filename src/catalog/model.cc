#include "catalog/model.h"

#include "base/text.h"
#include "predict/onnx_engine.h"

namespace portent {

Result<Model> LoadModel(const ModelFile& file, const LoadOptions& options) {
  try {
    if (file.kind == ModelKind::kLanguage) return LanguageModel::Load(file.path, options.threads, options.limits);
    auto engine = PORTENT_TRY(LoadOnnxEngine(file.path, options.threads));
    return std::make_shared<Predictor>(std::move(engine),
                                       Predictor::Options{options.limits.max_queued, options.post_nearby});
  } catch (const std::bad_alloc&) {
    return Fail(Code::kUnavailable, "there is not enough memory for it");
  }
}

std::vector<std::string> Describe(const Model& model) {
  if (const auto* language = std::get_if<std::shared_ptr<LanguageModel>>(&model)) {
    const DecoderInfo& info = (*language)->info();
    return {fmt::format("decoder: {}", info.name), fmt::format("context: {} tokens", info.context_size)};
  }
  const Predictor& predictor = *std::get<std::shared_ptr<Predictor>>(model);
  std::vector<std::string> lines;
  const auto add = [&](std::string_view side, const std::vector<TensorSpec>& specs) {
    for (const TensorSpec& spec : specs) {
      lines.push_back(fmt::format("{} {}: {}", side, Quoted(spec.name), Describe(spec)));
    }
  };
  add("input", predictor.signature().inputs);
  add("output", predictor.signature().outputs);
  lines.emplace_back(predictor.shares_runs() ? "waiting requests share a run" : "each request runs by itself");
  return lines;
}

}  // namespace portent

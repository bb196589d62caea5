#include "catalog/model.h"

#include <fmt/ranges.h>

#include <map>

#include "base/text.h"
#include "catalog/hub/names.h"
#include "features/settings.h"
#include "predict/onnx_engine.h"
#include "predict/probes.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

Result<std::unique_ptr<Engine>> LoadEngine(const ModelFile& file, const LoadOptions& options) {
  return LoadOnnxEngine(file.path, {options.threads, options.device, options.limits.max_run_bytes});
}

// Language models that name the same classifier share it.
Result<std::shared_ptr<SafetyClassifier>> LoadSafetyClassifier(const fs::path& name, const LoadOptions& options) {
  static std::mutex mutex;
  static std::map<fs::path, std::weak_ptr<SafetyClassifier>> loaded;
  const ModelFile file = PORTENT_TRY(FindOneModel(name, options.models));
  if (file.kind != ModelKind::kTensor) return Fail(Code::kInvalid, "it must be an ONNX text classifier");
  const std::lock_guard lock(mutex);
  std::weak_ptr<SafetyClassifier>& shared = loaded[fs::absolute(file.path).lexically_normal()];
  if (auto classifier = shared.lock()) return classifier;
  if (options.try_first) PORTENT_TRY(options.try_first(file));
  auto engine = PORTENT_TRY(LoadEngine(file, options));
  std::shared_ptr classifier = PORTENT_TRY(SafetyClassifier::Load(std::move(engine), file.path.parent_path()));
  shared = classifier;
  return classifier;
}

Result<std::shared_ptr<SafetyClassifier>> ChooseSafetyClassifier(const fs::path& folder, const LoadOptions& options) {
  fs::path name = options.safety_model;
  std::string own;
  PORTENT_TRY(PORTENT_TRY(Settings::Read(folder))["safety_model"].Into(own));
  if (!own.empty()) {
    std::error_code unreadable;
    if (options.confined && !IsContainedPath(own)) {
      return Fail(Code::kInvalid, "portent.toml may not name the safety model {:?}, outside its folder", own);
    }
    name = options.own_project || fs::exists(folder / own, unreadable) ? folder / own : options.models / own;
  }
  if (name.empty() || options.trial) return nullptr;
  return LoadSafetyClassifier(name, options).transform_error([&](const Error& error) {
    const Code code = error.code == Code::kCancelled ? error.code : Code::kInvalid;
    return Fail(code, "its safety model {:?} cannot be used: {}", name.string(), error.message).error();
  });
}

}  // namespace

Result<Model> LoadModel(const ModelFile& file, const LoadOptions& options) try {
  if (file.kind == ModelKind::kLanguage) {
    auto safety = PORTENT_TRY(ChooseSafetyClassifier(file.path.parent_path(), options));
    const DecoderOptions decoder{options.threads, options.limits.kv_cache_bytes, options.device, options.trial,
                                 options.limits.max_context_tokens};
    return LanguageModel::Load(file.path, {decoder, options.limits, std::move(safety)});
  }
  auto engine = PORTENT_TRY(LoadEngine(file, options));
  Pipeline pipeline = PORTENT_TRY(Pipeline::Load(engine->signature(), file.path.parent_path()));
  WarmUp(*engine);
  return std::make_shared<Predictor>(
      std::move(engine), std::move(pipeline),
      Predictor::Options{options.limits.max_queued, options.limits.predict_timeout / 2, options.post_nearby,
                         std::min<size_t>(options.threads, 4), options.metrics});
} catch (const std::bad_alloc&) {
  return Fail(Code::kUnavailable, "there is not enough memory for it{}",
              file.kind == ModelKind::kLanguage ? " and its cache; see --kv-cache-mb" : "");
} catch (const fs::filesystem_error& error) {
  return Fail(Code::kInvalid, "cannot read {:?}: {}", error.path1().filename().string(), error.code().message());
}

Result<Model> LoadNamingFile(const ModelFile& file, const LoadOptions& options) {
  return LoadModel(file, options).transform_error([&](const Error& error) {
    return Fail(error.code, "{:?}: {}", file.path.string(), error.message).error();
  });
}

Result<std::shared_ptr<Predictor>> LoadTensorModel(const fs::path& name, const LoadOptions& options) {
  const ModelFile file = PORTENT_TRY(FindOneModel(name, options.models));
  if (file.kind != ModelKind::kTensor) {
    return Fail(Code::kInvalid, "{:?} is a language model; use portent chat, or a session", name.string());
  }
  return std::get<std::shared_ptr<Predictor>>(PORTENT_TRY(LoadNamingFile(file, options)));
}

Result<std::shared_ptr<LanguageModel>> LoadLanguageModel(const fs::path& name, const LoadOptions& options) {
  const ModelFile file = PORTENT_TRY(FindOneModel(name, options.models));
  if (file.kind != ModelKind::kLanguage) {
    return Fail(Code::kInvalid, "{:?} is not a GGUF language model", name.string());
  }
  return std::get<std::shared_ptr<LanguageModel>>(PORTENT_TRY(LoadModel(file, options)));
}

std::optional<LoadModelResult> ToLoadModelResult(const Error& error) {
  if (error.code == Code::kGpuBlocked) return LoadModelResult::kGpuBlocked;
  if (error.code == Code::kFailedToLoadLibrary) return LoadModelResult::kFailedToLoadLibrary;
  return std::nullopt;
}

std::vector<std::string> Describe(const Model& model) {
  if (const auto* language = std::get_if<std::shared_ptr<LanguageModel>>(&model)) {
    const DecoderInfo& info = (*language)->info();
    const std::vector<std::string> categories = (*language)->SafetyCategories();
    return {fmt::format("decoder: {}", info.name), fmt::format("context: {} tokens", info.context_size),
            categories.empty() ? "no safety classifier" : fmt::format("safety categories: {}", categories)};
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
  lines.append_range(predictor.pipeline().Describe());
  lines.emplace_back(predictor.IsOnGpu() ? "on the GPU, through CUDA" : "on the CPU");
  lines.emplace_back(predictor.shares_runs()  ? "waiting requests share a run"
                     : predictor.pads_texts() ? "waiting texts share a run"
                                              : "each request runs by itself");
  return lines;
}

}  // namespace portent

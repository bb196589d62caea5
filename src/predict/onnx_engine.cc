#include "predict/onnx_engine.h"

#include <core/session/onnxruntime_session_options_config_keys.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "base/files.h"
#include "base/workers.h"
#include "predict/division_guard.h"
#include "predict/graph_facts.h"
#include "predict/onnx_external.h"
#include "predict/onnx_values.h"

namespace portent {
namespace {

// Its errors also come back as exceptions, so the log is only for debugging.
Ort::Env& Environment() {
  static Ort::Env environment(
      ORT_LOGGING_LEVEL_WARNING, "portent",
      [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char* message) {
        spdlog::debug("onnxruntime: {:?}", std::string_view(message));
      },
      nullptr);
  return environment;
}

bool MayBeBatched(const TensorSpec& spec) {
  if (spec.form != Form::kDense) return spec.has_batch_axis;
  return !spec.shape || (!spec.shape->empty() && (spec.shape->front() == kAnySize || spec.shape->front() == 1));
}

// Whether the first axis of an output is that of the inputs. Axis names settle it where the graph has them.
bool FollowsBatch(const DeclaredValue& output, const std::vector<DeclaredValue>& inputs, const GraphFacts& facts) {
  if (!MayBeBatched(output.spec)) return false;
  if (output.spec.form == Form::kKeyed || (output.spec.shape && output.spec.shape->front() == 1)) return true;
  if (!output.axis_names.empty() && !output.axis_names[0].empty()) {
    for (const DeclaredValue& input : inputs) {
      const auto axis = std::ranges::find(input.axis_names, output.axis_names[0]);
      if (axis != input.axis_names.end()) return axis == input.axis_names.begin();
    }
  }
  return !facts.filters_values;
}

bool HasOpenBatch(const TensorSpec& spec) {
  return spec.has_batch_axis && !spec.optional && (!spec.shape || spec.shape->front() == kAnySize);
}

// ONNX Runtime would map these files, and one overwritten later would then change the answers, or crash us.
struct ExternalWeights {
  std::vector<std::string> names;
  std::vector<Bytes> contents;

  static Result<ExternalWeights> Read(const std::filesystem::path& model) {
    ExternalWeights weights;
    std::ifstream graph(model, std::ios::binary);
    // If the graph can't be read, ONNX Runtime will say why.
    for (const std::string& name : ExternalDataFiles(graph).value_or({})) {
      const std::filesystem::path relative = std::filesystem::path(name).lexically_normal();
      if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
        return Fail(Code::kInvalid, "it keeps weights at {:?}, outside its folder", name);
      }
      weights.names.push_back(name);
      weights.contents.push_back(PORTENT_TRY(ReadWholeFile(model.parent_path() / relative)));
    }
    return weights;
  }

  // The session makes its own copy.
  void GiveTo(Ort::SessionOptions& options) {
    const auto each = [&](auto part) {
      return contents | std::views::transform(part) | std::ranges::to<std::vector>();
    };
    if (names.empty()) return;
    options.AddExternalInitializersFromFilesInMemory(names, each([](Bytes& file) { return file.data(); }),
                                                     each(&Bytes::size));
  }
};

class OnnxEngine final : public Engine {
 public:
  OnnxEngine(const std::filesystem::path& file, ExternalWeights weights, size_t threads, bool on_gpu)
      : on_gpu_(on_gpu) {
    Ort::Env& environment = Environment();  // First, since a provider logs as it is added.
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(static_cast<int>(threads));
    // Its threads spin between operators but not between runs, when other models and the network need the cores.
    options.AddConfigEntry(kOrtSessionOptionsConfigForceSpinningStop, "1");
    if (on_gpu) {
      Ort::CUDAProviderOptions cuda;
      cuda.Update({{"use_tf32", "0"}});  // By default it rounds float32 operands to 10 bits.
      options.AppendExecutionProvider_CUDA_V2(*cuda);
    }
    weights.GiveTo(options);
    guard_.WatchThreads(options);
    const DivisionGuard::Scope watching;  // Constants are folded as the model loads.
    session_ = Ort::Session(environment, file.c_str(), options);
    if (guard_.TakeFault()) throw std::runtime_error("it divides a constant by zero");
  }

  Result<void> ReadSignature(const std::filesystem::path& file) {
    std::vector<DeclaredValue> inputs;
    for (auto&& [i, name] : std::views::enumerate(session_.GetInputNames())) {
      inputs.push_back(PORTENT_TRY(Declare(name, session_.GetInputTypeInfo(i).GetConst())));
      TensorSpec& spec = signature_.inputs.emplace_back(inputs.back().spec);
      spec.has_batch_axis = spec.form == Form::kDense && MayBeBatched(spec);
    }
    facts_ = StudyGraph(file, signature_.inputs);
    for (auto&& [i, name] : std::views::enumerate(session_.GetOutputNames())) {
      const DeclaredValue output = PORTENT_TRY(Declare(name, session_.GetOutputTypeInfo(i).GetConst()));
      signature_.outputs.emplace_back(output.spec).has_batch_axis = FollowsBatch(output, inputs, facts_);
    }
    for (const TensorSpec& output : signature_.outputs) output_names_.push_back(output.name.c_str());

    signature_.stacks =
        !inputs.empty() && !facts_.quantizes_whole_batch && std::ranges::all_of(signature_.outputs, HasOpenBatch) &&
        std::ranges::all_of(signature_.inputs, [](auto& spec) { return spec.shape && HasOpenBatch(spec); });
    signature_.independent_rows = signature_.stacks && facts_.independent_rows;
    return {};
  }

  [[nodiscard]] const Signature& signature() const override { return signature_; }
  [[nodiscard]] bool HasSteadyCost() const override { return facts_.steady_cost && !on_gpu_; }
  [[nodiscard]] bool IsOnGpu() const override { return on_gpu_; }

  Result<Tensors> Run(const Tensors& inputs, const Patience* patience) override {
    const DivisionGuard::Scope watching;
    Result<Tensors> outputs = RunPatiently(inputs, patience);
    if (guard_.TakeFault()) return Fail(Code::kRejected, "an integer was divided by zero, or the quotient overflowed");
    return outputs;
  }

 private:
  Result<Tensors> RunPatiently(const Tensors& inputs, const Patience* patience) {
    try {
      if (patience == nullptr) return Run(inputs, Ort::RunOptions(nullptr));
      Ort::RunOptions options;
      const auto terminate = [&] { options.SetTerminate(); };
      const std::stop_callback on_stop(patience->stop, terminate);
      const Alarm on_deadline(patience->deadline, terminate);
      return Run(inputs, options);
    } catch (const std::exception& error) {
      if (patience != nullptr) PORTENT_TRY(patience->Check());
      return Fail(Code::kRejected, "{}", error.what());
    }
  }

  Result<Tensors> Run(const Tensors& inputs, const Ort::RunOptions& options) {
    boost::container::small_vector<const char*, 8> names;
    boost::container::small_vector<Ort::Value, 8> values;
    for (const auto& [tensor, spec] : std::views::zip(inputs, signature_.inputs)) {
      if (tensor.form == Form::kAbsent) continue;
      names.push_back(spec.name.c_str());
      values.push_back(PORTENT_TRY(ToOrt(tensor, spec)));
    }
    const std::vector<Ort::Value> results =
        session_.Run(options, names.data(), values.data(), values.size(), output_names_.data(), output_names_.size());
    Tensors outputs;
    outputs.reserve(results.size());
    for (const auto& [value, spec] : std::views::zip(results, signature_.outputs)) {
      outputs.push_back(FromOrt(value, spec));
    }
    return outputs;
  }

  DivisionGuard guard_;
  Ort::Session session_{nullptr};
  bool on_gpu_;
  GraphFacts facts_;
  Signature signature_;
  std::vector<const char*> output_names_;
};

Result<std::unique_ptr<Engine>> Load(const std::filesystem::path& file, size_t threads, bool on_gpu) {
  try {
    auto engine = std::make_unique<OnnxEngine>(file, PORTENT_TRY(ExternalWeights::Read(file)), threads, on_gpu);
    PORTENT_TRY(engine->ReadSignature(file));
    return engine;
  } catch (const std::exception& error) {
    return Fail(Code::kInvalid, "ONNX Runtime cannot load it: {}", error.what());
  }
}

}  // namespace

Result<std::unique_ptr<Engine>> LoadOnnxEngine(const std::filesystem::path& file, size_t threads, Device device) {
  if (device != Device::kCpu && std::ranges::contains(Ort::GetAvailableProviders(), "CUDAExecutionProvider")) {
    auto engine = Load(file, threads, /*on_gpu=*/true);
    if (engine || device == Device::kGpu) return engine;
  }
  return Load(file, threads, /*on_gpu=*/false);
}

}  // namespace portent

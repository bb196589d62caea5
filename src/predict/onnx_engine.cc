#include "predict/onnx_engine.h"

#include <core/session/onnxruntime_run_options_config_keys.h>
#include <core/session/onnxruntime_session_options_config_keys.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <mutex>
#include <ranges>

#include "base/limits.h"
#include "base/memory_budget.h"
#include "base/text.h"
#include "base/workers.h"
#include "predict/division_guard.h"
#include "predict/graph_facts.h"
#include "predict/onnx_files.h"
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

Ort::MemoryInfo ArenaMemory() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

// Only an arena of the environment's can have a cap. Each is withdrawn once its session has it, so none is shared.
Ort::Session OpenSession(const std::filesystem::path& file, Ort::SessionOptions& options, size_t most_bytes) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Ort::MemoryInfo memory = ArenaMemory();
  constexpr int kDefault = -1;
  Environment().CreateAndRegisterAllocator(memory, Ort::ArenaCfg(most_bytes, kDefault, kDefault, kDefault));
  const boost::scope::scope_exit withdraw(
      [&] { const Ort::Status ignored(Ort::GetApi().UnregisterAllocator(Environment(), memory)); });
  options.AddConfigEntry(kOrtSessionOptionsConfigUseEnvAllocators, "1");
  return {Environment(), file.c_str(), options};
}

// An exception starts with the path and the C++ signature of the place that threw it.
std::string WithoutSourcePlace(std::string_view failure) {
  const size_t folder = failure.find("/onnxruntime/core/");
  const size_t end = failure.find(") ", folder);
  if (end == std::string_view::npos) return std::string(Trimmed(failure));
  const size_t start = failure.find_last_of(": ", folder) + 1;
  return std::string(Trimmed(fmt::format("{} {}", Trimmed(failure.substr(0, start)), failure.substr(end + 2))));
}

std::string Explain(std::string_view failure) {
  if (!failure.contains("is smaller than requested bytes")) return WithoutSourcePlace(failure);
  return "it needs more working memory than --max-run-mb allows; send less, or raise that";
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

class OnnxEngine final : public Engine {
 public:
  OnnxEngine(OnnxFiles files, const EngineOptions& wanted, bool on_gpu) : on_gpu_(on_gpu) {
    Environment();  // First, since a provider logs as it is added.
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(static_cast<int>(wanted.threads));
    // Its threads spin between operators but not between runs, when other models and the network need the cores.
    options.AddConfigEntry(kOrtSessionOptionsConfigForceSpinningStop, "1");
    if (on_gpu) {
      Ort::CUDAProviderOptions cuda;
      cuda.Update({{"use_tf32", "0"}});  // By default it rounds float32 operands to 10 bits.
      options.AppendExecutionProvider_CUDA_V2(*cuda);
    }
    guard_.WatchThreads(options);
    const DivisionGuard::Scope watching;  // Constants are folded as the model loads.
    // The arena also holds the weights, perhaps widened from half floats, and then packed.
    constexpr size_t kCopies = 4;
    const size_t most_bytes = std::min(wanted.max_run_bytes, SIZE_MAX / 4) + kCopies * files.bytes();
    session_ = OpenSession(files.Prepare(options), options, most_bytes);
    if (wanted.max_run_bytes != SIZE_MAX && !on_gpu) roomy_arena_ = ArenaBytes() + 256 * kMiB;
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
    if (!facts_.hazard.empty()) return Fail(Code::kInvalid, "{}, which could crash ONNX Runtime", facts_.hazard);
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
    const auto start = patience != nullptr ? Clock::now() : Clock::time_point();
    Result<Tensors> outputs = RunPatiently(inputs, patience);
    if (patience != nullptr && roomy_arena_) GiveBackMemory(inputs, start);
    if (guard_.TakeFault()) return Fail(Code::kRejected, "an integer was divided by zero, or the quotient overflowed");
    return outputs;
  }

 private:
  [[nodiscard]] size_t ArenaBytes() const {
    const Ort::Allocator arena(session_, ArenaMemory());
    return std::stoull(arena.GetStats().GetKeyValuePairs()["TotalAllocated"]);
  }

  // The arena keeps its peak unless a run asks it to shrink, which one that is stopped at once does too. It takes a
  // while to fill again, so under a steady heavy load this is done seldom.
  void GiveBackMemory(const Tensors& inputs, Clock::time_point start) {
    constexpr auto kTooQuickToSwell = std::chrono::milliseconds(20);
    constexpr auto kRest = std::chrono::seconds(20);
    const auto now = Clock::now();
    if (now - start > kTooQuickToSwell) is_swollen_ = ArenaBytes() > roomy_arena_;
    if (!is_swollen_ || now < next_shrink_.load()) return;
    is_swollen_ = false;
    next_shrink_ = now + kRest;
    Ort::RunOptions options;
    options.AddConfigEntry(kOrtRunOptionsConfigEnableMemoryArenaShrinkage, "cpu:0").SetTerminate();
    try {
      std::ignore = Run(inputs, options);
    } catch (const Ort::Exception& stopped) {
      spdlog::debug("shrank an arena: {}", stopped.what());
    }
  }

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
      return Fail(Code::kRejected, "{}", Explain(error.what()));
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
    return WithinBudget(Stage::kAnswering, [&] -> Result<Tensors> {
      Tensors outputs;
      outputs.reserve(results.size());
      for (const auto& [value, spec] : std::views::zip(results, signature_.outputs)) {
        outputs.push_back(FromOrt(value, spec));
      }
      return outputs;
    });
  }

  DivisionGuard guard_;
  Ort::Session session_{nullptr};
  bool on_gpu_;
  std::optional<size_t> roomy_arena_;  // The size past which it is made to shrink, if it ever is.
  std::atomic<bool> is_swollen_ = false;
  std::atomic<Clock::time_point> next_shrink_{};
  GraphFacts facts_;
  Signature signature_;
  std::vector<const char*> output_names_;
};

Result<std::unique_ptr<Engine>> Load(const std::filesystem::path& file, const EngineOptions& options, bool on_gpu) {
  try {
    auto engine = std::make_unique<OnnxEngine>(PORTENT_TRY(OnnxFiles::Read(file)), options, on_gpu);
    PORTENT_TRY(engine->ReadSignature(file));
    return engine;
  } catch (const std::exception& error) {
    return Fail(Code::kInvalid, "ONNX Runtime cannot load it: {}", Explain(error.what()));
  }
}

}  // namespace

void StartOnnxRuntime() { Environment(); }

Result<std::unique_ptr<Engine>> LoadOnnxEngine(const std::filesystem::path& file, const EngineOptions& options) {
  if (options.device != Device::kCpu && std::ranges::contains(Ort::GetAvailableProviders(), "CUDAExecutionProvider")) {
    auto engine = Load(file, options, /*on_gpu=*/true);
    if (engine || options.device == Device::kGpu) return engine;
  }
  return Load(file, options, /*on_gpu=*/false);
}

}  // namespace portent

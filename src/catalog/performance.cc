#include "catalog/performance.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/cpu_budget.h"
#include "base/json_file.h"
#include "generate/model_session.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr int kStoredVersion = 1;
constexpr double kReferenceParameters = 1.8e9;  // Gemini Nano-1.
constexpr uint32_t kInputTokens = 256;
constexpr uint32_t kOutputTokens = 32;

struct Rates {
  double input = 0;
  double output = 0;
};

// Random digits, so that none of it comes from the cache.
std::string UnseenText() {
  std::mt19937 random(std::random_device{}());
  std::string text;
  for (uint32_t i = 0; i < kInputTokens; ++i) text += fmt::format("{} ", random() % 1000);
  return text;
}

Result<Rates> TimeOnce(LanguageModel& model, const Patience& patience) {
  const auto session = std::make_shared<ModelSession>(model);
  const auto room = static_cast<uint32_t>(std::min<size_t>(kInputTokens, model.info().context_size / 2));
  const InputOptions context{.text = UnseenText(), .max_tokens = room};
  const InputOptions answer{.max_output_tokens = kOutputTokens, .ignore_eos = true, .speculate = false};
  const auto start = Clock::now();
  const uint32_t read =
      PORTENT_TRY(Await<uint32_t>([&](auto done) { return session->AddContext(context, patience, std::move(done)); }));
  const auto middle = Clock::now();
  const ResponseSummary summary = PORTENT_TRY(Await<ResponseSummary>(
      [&](auto done) { return session->Execute(answer, patience, {.on_complete = std::move(done)}); }));
  using Seconds = std::chrono::duration<double>;
  return Rates{read / Seconds(middle - start).count(), summary.output_tokens / Seconds(Clock::now() - middle).count()};
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line;
  }
  return "";
}

// A CPU is credited with half of the memory, as Chromium credits an integrated GPU.
double MemoryMib(const DecoderInfo& decoder) {
  const size_t mib = (decoder.gpu_memory_bytes > 0 ? decoder.gpu_memory_bytes : FindMemorySize() / 2) / kMiB;
  return static_cast<double>(mib);
}

// Named for everything that the rates depend on.
fs::path StoredFile(const LanguageModel& model, const fs::path& state) {
  std::error_code gone;
  const std::string key = fmt::format("{} {} {} {} {} {}", PORTENT_VERSION, ProcessorName(), model.info().name,
                                      model.threads(), fs::canonical(model.file(), gone).native(),
                                      fs::last_write_time(model.file(), gone).time_since_epoch().count());
  return state / "measurements" / fmt::format("{:016x}.json", std::hash<std::string>()(key));
}

// A file that is cut short or of another version only costs a new measurement.
std::optional<Rates> Recall(const fs::path& file) {
  const Json stored = Json::parse(std::ifstream(file), nullptr, /*allow_exceptions=*/false);
  if (Member(stored, "version") != kStoredVersion || !Member(stored, "input").is_number() ||
      !Member(stored, "output").is_number()) {
    return std::nullopt;
  }
  return Rates{stored["input"], stored["output"]};
}

void Store(const fs::path& file, Rates rates) {
  std::error_code unwritable;
  fs::create_directories(file.parent_path(), unwritable);
  const Json stored = {{"version", kStoredVersion}, {"input", rates.input}, {"output", rates.output}};
  if (!(std::ofstream(file) << stored << std::flush)) {
    spdlog::warn("cannot keep the measurement in {:?}", file.string());
  }
}

DevicePerformance Report(const LanguageModel& model, Rates rates, bool cached) {
  const auto parameters = static_cast<double>(model.info().parameters);
  const double scale = parameters / kReferenceParameters;
  const double memory = MemoryMib(model.info());
  return {.performance_class = Classify(rates.input * scale, rates.output * scale, memory),
          .decoder = model.info().name,
          .parameters = parameters,
          .input_tokens_per_second = rates.input,
          .output_tokens_per_second = rates.output,
          .scale = scale,
          .memory_mib = memory,
          .cached = cached};
}

}  // namespace

DevicePerformance MeasurePerformance(LanguageModel& model, const fs::path& state, const Patience& patience) {
  constexpr size_t kRounds = 2;  // The first also pays for touching fresh memory.
  const size_t calls_before = model.calls_ever() - model.calls_under_way();
  Rates best;
  for (size_t round = 0; round < kRounds; ++round) {
    const Result<Rates> rates = TimeOnce(model, patience);
    if (!rates) return Unmeasured(rates.error());
    best = {std::max(best.input, rates->input), std::max(best.output, rates->output)};
  }
  // Rates that other callers have slowed are not worth keeping.
  if (model.calls_ever() == calls_before + 2 * kRounds) Store(StoredFile(model, state), best);
  return Report(model, best, /*cached=*/false);
}

DevicePerformance RecallOrMeasurePerformance(LanguageModel& model, const fs::path& state, const Patience& patience) {
  if (const auto rates = Recall(StoredFile(model, state))) return Report(model, *rates, /*cached=*/true);
  return MeasurePerformance(model, state, patience);
}

DevicePerformance Unmeasured(const Error& error) {
  DevicePerformance performance{.error = error.message};
  if (error.code == Code::kGpuBlocked) performance.performance_class = PerformanceClass::kGpuBlocked;
  if (error.code == Code::kFailedToLoadLibrary) performance.performance_class = PerformanceClass::kFailedToLoadLibrary;
  return performance;
}

PerformanceClass Classify(double input_rate, double output_rate, double memory_mib) {
  if (memory_mib < 3600 || output_rate < 6 || input_rate < 50) return PerformanceClass::kVeryLow;
  if (input_rate < 100) return PerformanceClass::kLow;
  if (input_rate < 250 || memory_mib < 7600) return PerformanceClass::kMedium;
  return input_rate < 750 ? PerformanceClass::kHigh : PerformanceClass::kVeryHigh;
}

}  // namespace portent

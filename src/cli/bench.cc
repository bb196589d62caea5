#include "catalog/performance.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "formats/session.h"

namespace portent {
namespace {

void Print(const DevicePerformance& device) {
  fmt::println("performance class: {}", NameOf(device.performance_class));
  if (!device.error.empty()) return;
  fmt::println("decoder: {}", device.decoder);
  for (const auto& [work, rate] :
       {std::pair("reading", device.input_tokens_per_second), {"generating", device.output_tokens_per_second}}) {
    fmt::println("{}: {:.1f} tokens/s, or {:.1f} at the reference size", work, rate, rate * device.scale);
  }
  fmt::println("memory: {:.0f} MiB", device.memory_mib);
}

}  // namespace

Command DefineBench(CLI::App& app) {
  auto flags = std::make_shared<ModelFlags>();
  flags->AddWithModelTo(app);
  const CLI::Option* json = app.add_flag("--json", "Print what GET /v1/device would");
  const CLI::Option* cached = app.add_flag("--cached", "Show the last measurement, if there is one");
  AddExamples(app, {"bench smollm", "bench model.gguf --threads 4 --json"});
  return [flags, json, cached]() -> Result<void> {
    const auto model = LoadLanguageModel(flags->model, flags->ToLoadOptions());
    const auto measure = cached->empty() ? MeasurePerformance : RecallOrMeasurePerformance;
    const DevicePerformance device = model ? measure(**model, flags->state, {}) : Unmeasured(model.error());
    json->empty() ? Print(device) : fmt::println("{}", EncodePerformance(device).view());
    if (!device.error.empty()) return Fail(Code::kUnavailable, "{}", device.error);
    return {};
  };
}

}  // namespace portent

#include "cli/flags.h"

#include <fmt/ranges.h>

#include "base/cpu_budget.h"
#include "formats/batch_settings.h"

namespace portent {

CLI::Option* WithVariable(CLI::Option* option) {
  std::string name = "PORTENT_" + option->get_single_name();
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return option->envname(name);
}

void AddExamples(CLI::App& app, std::initializer_list<std::string_view> examples, std::string_view note) {
  app.footer(fmt::format("{}{}Examples:\n  portent {}", note, note.empty() ? "" : "\n\n",
                         fmt::join(examples, "\n  portent ")));
}

void AddStateFlag(CLI::App& app, std::filesystem::path& state) {
  WithVariable(app.add_option("--state", state, "Where Portent keeps what it stores"))
      ->type_name("DIR")
      ->capture_default_str();
}

void AddReadingFlags(CLI::App& app, BatchSettings& settings) {
  app.add_option("--format", settings.format, "What the files are, if their names and first bytes mislead")
      ->type_name("")
      ->transform(CLI::IsMember(kFormatNames, CLI::ignore_case));
  app.add_option("--decimal", settings.decimal, "The decimal mark in CSV, if its numbers leave that unclear")
      ->type_name("")
      ->transform(CLI::IsMember(kDecimalNames, CLI::ignore_case));
  app.add_option("--top-k", settings.top_k, "Give only the best labels; 0 for all the scores")->type_name("N");
  app.add_flag("--truncate", settings.truncate, "Cut texts that are too long for the model");
}

void EngineFlags::AddTo(CLI::App& app) {
  WithVariable(
      app.add_option("--threads", threads, "Threads for one model; by default, what affinity and cgroup allow"))
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  const auto set_device = [this](const std::string& name) {
    device = name == "auto" ? Device::kAuto : name == "cpu" ? Device::kCpu : Device::kGpu;
    if (device == Device::kCpu) setenv("GGML_DISABLE_VULKAN", "1", /*replace=*/0);  // Or ggml loads every driver.
  };
  WithVariable(app.add_option_function<std::string>("--device", set_device,
                                                    "Where models run; auto takes a discrete GPU if there is one"))
      ->type_name("auto|cpu|gpu")
      ->transform(CLI::IsMember({"auto", "cpu", "gpu"}, CLI::ignore_case).description(""));
  AddStateFlag(app, state);
}

LoadOptions EngineFlags::ToLoadOptions() const {
  return {.threads = threads ? *threads : FindCpuBudget().threads, .device = device, .models = ModelsFolder(state)};
}

void ModelFlags::AddWithModelTo(CLI::App& app) {
  app.add_option("model", model, "A model's file or folder, or the name it was pulled under")
      ->type_name("MODEL")
      ->required();
  AddTo(app);
}

}  // namespace portent

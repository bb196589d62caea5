#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "base/folders.h"
#include "catalog/model.h"

namespace portent {

// Lets PORTENT_SOME_FLAG stand in for --some-flag.
CLI::Option* WithVariable(CLI::Option* option);

// Ends the help with `note`, and with command lines that each follow "portent".
void AddExamples(CLI::App& app, std::initializer_list<std::string_view> examples, std::string_view note = "");

void AddStateFlag(CLI::App& app, std::filesystem::path& state);

// How files of instances are read and answered.
struct BatchSettings;
void AddReadingFlags(CLI::App& app, BatchSettings& settings);

// The flags of every command that loads models.
struct EngineFlags {
  std::optional<size_t> threads;
  Device device = Device::kAuto;
  std::filesystem::path state = DefaultStateFolder();

  void AddTo(CLI::App& app);
  [[nodiscard]] LoadOptions ToLoadOptions() const;
};

// Those, and the model that a command works on.
struct ModelFlags : EngineFlags {
  std::filesystem::path model;

  void AddWithModelTo(CLI::App& app);
};

}  // namespace portent

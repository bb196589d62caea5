#pragma once

#include <filesystem>
#include <optional>

#include "base/error.h"

namespace portent {

// What the optional portent.toml beside a model says.
struct ModelSettings {
  std::optional<std::filesystem::path> safety_model;  // As written.
};

// A mistake, such as an unknown key, is reported with its line.
Result<ModelSettings> ReadModelSettings(const std::filesystem::path& folder);

}  // namespace portent

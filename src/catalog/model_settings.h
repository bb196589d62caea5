#pragma once

#include <filesystem>
#include <optional>

#include "base/error.h"

namespace portent {

// The files beside a model that loading it reads. A change to one is a change to the model.
inline constexpr std::string_view kSideFiles[] = {"portent.toml"};

// What the optional portent.toml beside a model says.
struct ModelSettings {
  std::optional<std::filesystem::path> safety_model;  // As written.
};

// A mistake, such as an unknown key, is reported with its line.
Result<ModelSettings> ReadModelSettings(const std::filesystem::path& folder);

}  // namespace portent

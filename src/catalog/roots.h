#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/error.h"

namespace portent {

// The folders on the server that a caller may name.
struct Roots {
  std::vector<std::filesystem::path> allowed;  // A relative path starts at the first.
  std::filesystem::path withheld;              // Off limits even inside an allowed root.

  // The path that a path or file:// URI stands for, unchecked. Empty for a URI of any other kind.
  [[nodiscard]] std::optional<std::filesystem::path> Locate(std::string_view uri) const;

  // Follows links. What lies outside gets the same answer whether or not it exists.
  [[nodiscard]] Result<std::filesystem::path> Resolve(const std::filesystem::path& path) const;
  // For a path that will be used as it is spelled, and so must not wander outside on its way.
  [[nodiscard]] Result<void> CheckDirect(const std::filesystem::path& path) const;
};

}  // namespace portent

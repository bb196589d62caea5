#pragma once

#include <fmt/format.h>

#include <string>

#include "base/text.h"

namespace portent {

// A project, a model in it, or a version of that: the parts after the one meant are empty.
struct ModelName {
  std::string project;
  std::string model;
  std::string version;

  auto operator<=>(const ModelName&) const = default;

  [[nodiscard]] ModelName WithVersion(std::string other) const { return {project, model, std::move(other)}; }

  // As in projects/P/models/M/versions/V.
  [[nodiscard]] std::string Path() const {
    return fmt::format("projects/{}/models/{}{}{}", project, model, version.empty() ? "" : "/versions/", version);
  }
};

// For messages.
inline std::string format_as(const ModelName& name) {  // NOLINT(readability-identifier-naming): fmt's hook.
  return "model " + Quoted(name.model) + (name.version.empty() ? "" : " version " + Quoted(name.version));
}

}  // namespace portent

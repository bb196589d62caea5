#pragma once

#include <optional>

#include "server/router.h"

namespace portent {

// What Vertex AI tells a custom container through its AIP_* variables.
struct VertexSettings {
  std::optional<uint16_t> port;
  std::string storage;  // As given.
  Router::Vertex routes;

  static Result<VertexSettings> FromEnvironment();

  // The folder that `storage` names.
  [[nodiscard]] Result<std::filesystem::path> Folder() const;
};

}  // namespace portent

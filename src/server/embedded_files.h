#pragma once

#include <optional>
#include <string_view>

namespace portent {

// The text of openapi_schemas.json or console/NAME, which cmake/embed.cmake builds into the program.
std::optional<std::string_view> EmbeddedFile(std::string_view name);

}  // namespace portent

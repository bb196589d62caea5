#pragma once

#include <filesystem>

namespace portent {

// Where Portent keeps what it stores: $XDG_DATA_HOME/portent, or ~/.local/share/portent.
std::filesystem::path DefaultStateFolder();

// The folder that `pull` fills and `serve` serves when they are given none.
inline std::filesystem::path ModelsFolder(const std::filesystem::path& state) { return state / "models"; }

}  // namespace portent

#pragma once

#include <filesystem>

#include "base/error.h"

namespace portent {

// Runs `program inspect file` and fails if that does, or crashes. ggml aborts on some malformed files, and it had
// better take a child process down than the server.
Result<void> TryInChildProcess(const std::filesystem::path& program, const std::filesystem::path& file);

}  // namespace portent

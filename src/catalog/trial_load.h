#pragma once

#include "base/clock.h"
#include "base/limits.h"
#include "catalog/layout.h"

namespace portent {

// Has `program` load the model, and fails if that fails, crashes, hangs or outgrows the limits. Some files make
// ggml or ONNX Runtime do each of those, and it had better happen to a child than to the server.
Result<void> TryInChildProcess(const std::filesystem::path& program, const ModelFile& file, const Limits& limits,
                               const std::stop_token& stop);

// The child's first call, with the number that it was given.
void BeginTrial(size_t memory_bytes);

}  // namespace portent

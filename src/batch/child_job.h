#pragma once

#include "batch/run.h"

// The server runs each job in a process of its own, at the lowest priority. Requests then take the cores from it at
// once, its memory all comes back, and nothing that it does can take the server down.
namespace portent {

inline constexpr const char* kChildJobCommand = "run-job";

// As RunBatch, in `program`. A stop kills the child. kCancelled means that it was killed, by that or anything else.
Result<BatchCounts> RunInChild(const std::filesystem::path& program, const BatchSpec& spec, const LoadOptions& options,
                               const BatchObserver& observer, const std::function<bool()>& has_requests,
                               const std::stop_token& stop);

// The child's side.
Result<void> RunForParent();

}  // namespace portent

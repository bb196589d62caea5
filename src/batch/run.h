#pragma once

#include "batch/job_folder.h"

namespace portent {

struct BatchObserver {
  Note note;  // From any thread.
  // From the caller's thread: once when the work starts or resumes, and then several times a second.
  std::function<void(BatchCounts counts, double progress)> advance;
  // From the thread that has just written so many bytes of results, which it may hold back.
  std::function<void(size_t)> wrote = [](size_t /*bytes*/) {};
};

// Runs a shard to its end, from wherever an earlier try left it. The process may be killed at any moment.
// kUnavailable means that the same call may work later, as when the disk is full.
Result<BatchCounts> RunBatch(BatchSpec spec, const LoadOptions& options, const BatchObserver& observer);

}  // namespace portent

#pragma once

#include <array>
#include <mutex>

#include "batch/job_folder.h"
#include "batch/piece.h"

namespace portent {

// Writes one shard's files under hidden names, and gives them their own only when they are complete. A checkpoint says
// how much of each is on the disk, and where in the input to go on. The shard must have been claimed.
//
// Threading: one thread at a time may Append while another calls the rest.
class ShardWriter {
 public:
  struct State {
    BatchCounts counts;
    double progress = 0;
    bool complete = false;
    InputPosition next;
    std::array<uint64_t, 3> sizes{};
    // The last run of neighbouring records, which may yet grow and so is not written.
    size_t run_file = 0;
    size_t run_line = 0;
    size_t run_count = 0;
    bool run_truncated = false;

    bool operator==(const State&) const = default;
  };

  ShardWriter(const BatchSpec& spec, std::span<const InputFile> inputs);

  // Goes back to the last checkpoint, if there is one.
  Result<void> Open();

  // In the order of the input. After a failure, nothing more may be appended.
  Result<void> Append(const Outcome& outcome);

  [[nodiscard]] State state() const;
  // Of the results, since the last checkpoint.
  [[nodiscard]] uint64_t UnsavedBytes() const { return state().sizes[kResults] - saved_.sizes[kResults]; }
  Result<void> Checkpoint();
  Result<void> Finish();

 private:
  enum Kind { kSources, kErrors, kResults };  // In the order that they appear.
  struct File {
    std::filesystem::path name;
    std::filesystem::path draft;
    Descriptor descriptor;
  };

  Result<State> ReadCheckpoint() const;
  Result<void> Save(const State& state);
  Result<void> Write(State state, const std::array<std::string_view, 3>& texts);
  void EndRun(State& state, std::string& sources) const;

  const std::span<const InputFile> inputs_;
  const std::filesystem::path checkpoint_;
  std::array<File, 3> files_;
  State saved_;
  mutable std::mutex mutex_;
  State state_;
};

}  // namespace portent

#include "batch/shard_writer.h"

#include <fcntl.h>
#include <fmt/std.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "formats/errors.h"
#include "tensor/json_writer.h"

namespace portent {

namespace fs = std::filesystem;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputPosition, file, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardWriter::State, progress, complete, next, sizes, run_file, run_line, run_count,
                                   run_truncated)

namespace {

// A failed record keeps its line, so that the others stay beside their inputs.
Bytes WithFaults(const Outcome& outcome) {
  Bytes lines;
  std::string_view rest = outcome.predictions.view();
  for (size_t index = 0; index < outcome.numbers.size(); ++index) {
    if (const auto fault = outcome.faults.find(index); fault != outcome.faults.end()) {
      lines.Append(EncodePlainError({Code::kRejected, fault->second}).view());
      lines.Append('\n');
    } else {
      const size_t size = rest.find('\n') + 1;
      lines.Append(rest.substr(0, size));
      rest.remove_prefix(size);
    }
  }
  return lines;
}

}  // namespace

ShardWriter::ShardWriter(const BatchSpec& spec, std::span<const InputFile> inputs)
    : inputs_(inputs), checkpoint_(ShardFile(spec.output, "progress", spec.shard, spec.shards)) {
  for (auto&& [file, kind] : std::views::zip(files_, std::array{"sources", "errors_stats", "results"})) {
    file.name = ShardFile(spec.output, kind, spec.shard, spec.shards);
    file.draft = spec.output / fmt::format(".{}.partial", file.name.filename().native());
  }
}

Result<ShardWriter::State> ShardWriter::ReadCheckpoint() const {
  if (!PORTENT_TRY(IsStored(checkpoint_))) return State();
  const Json stored = PORTENT_TRY(ParseStored(PORTENT_TRY(ReadTextFile(checkpoint_)), checkpoint_));
  return ReadingJson(checkpoint_.native(), [&] -> Result<State> {
    State state = stored;
    state.counts = stored;
    if (state.run_file < inputs_.size()) return state;
    return Fail(Code::kInvalid, "{:?} is not this job's; delete it", checkpoint_);
  });
}

Result<void> ShardWriter::Open() {
  saved_ = state_ = PORTENT_TRY(ReadCheckpoint());
  const bool has_results = fs::exists(files_[kResults].name);
  if (has_results && state_.complete) return {};
  if (has_results) {
    return Fail(Code::kExists, "{:?} is there already, with no record of how it was made; move it away",
                files_[kResults].name);
  }
  const auto is_whole = [&](const File& file, uint64_t size) {
    std::error_code absent;
    const uint64_t found = fs::file_size(file.draft, absent);
    return absent ? size == 0 || (state_.complete && fs::exists(file.name)) : found >= size;
  };
  // If someone has taken away what was written, it is made again.
  if (!std::ranges::equal(files_, state_.sizes, is_whole) || (state_.complete && !fs::exists(files_[kResults].draft))) {
    PORTENT_TRY(Save(state_ = {}));
  }
  if (state_.complete) return {};
  for (auto&& [file, size] : std::views::zip(files_, state_.sizes)) {
    file.descriptor = Descriptor(file.draft, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0666);
    if (!file.descriptor || ftruncate(file.descriptor.get(), static_cast<off_t>(size)) != 0) {
      return SystemFault("write", file.name);
    }
  }
  return {};
}

void ShardWriter::EndRun(State& state, std::string& sources) const {
  if (state.run_count == 0) return;
  sources +=
      fmt::format(R"({{"file":{},"line":{},"count":{}{}}})", JsonString(inputs_[state.run_file].name), state.run_line,
                  std::exchange(state.run_count, 0), state.run_truncated ? R"(,"truncated":true)" : "");
  sources += '\n';
}

Result<void> ShardWriter::Write(State state, const std::array<std::string_view, 3>& texts) {
  for (auto&& [file, text, size] : std::views::zip(files_, texts, state.sizes)) {
    PORTENT_TRY(WriteAll(file.descriptor, text, file.name));
    size += text.size();
  }
  const std::lock_guard lock(mutex_);
  state_ = state;
  return {};
}

Result<void> ShardWriter::Append(const Outcome& outcome) {
  State next = state();
  const size_t file = outcome.start.file;
  std::string sources;
  for (const auto& [index, line] : std::views::enumerate(outcome.numbers)) {
    const bool truncated = std::ranges::binary_search(outcome.truncated, static_cast<size_t>(index));
    if (next.run_count == 0 || file != next.run_file || line != next.run_line + next.run_count ||
        truncated != next.run_truncated) {
      EndRun(next, sources);
      std::tie(next.run_file, next.run_line, next.run_truncated) = std::tie(file, line, truncated);
    }
    ++next.run_count;
  }
  std::string errors;
  for (const auto& [index, message] : outcome.faults) {
    errors += fmt::format(R"({{"file":{},"line":{},"error":{}}})", JsonString(inputs_[file].name),
                          outcome.numbers[index], JsonString(message));
    errors += '\n';
  }
  next.counts.predictions += outcome.numbers.size() - outcome.faults.size();
  next.counts.errors += outcome.faults.size();
  next.counts.truncated += outcome.truncated.size();
  next.progress = outcome.progress;
  next.next = {file, outcome.start.offset + 1};
  if (outcome.faults.empty()) return Write(next, {sources, errors, outcome.predictions.view()});
  return Write(next, {sources, errors, WithFaults(outcome).view()});
}

ShardWriter::State ShardWriter::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

Result<void> ShardWriter::Save(const State& state) {
  Json stored = state;
  stored.update(state.counts);
  stored["format"] = kBatchFormat;
  PORTENT_TRY(ReplaceFile(checkpoint_, Dump(stored) + "\n"));
  saved_ = state;
  return {};
}

Result<void> ShardWriter::Checkpoint() {
  const State written = state();
  if (written == saved_) return {};
  for (const auto& [file, size, synced] : std::views::zip(files_, written.sizes, saved_.sizes)) {
    if (size != synced && fdatasync(file.descriptor.get()) != 0) return SystemFault("write", file.name);
  }
  return Save(written);
}

Result<void> ShardWriter::Finish() {
  if (State last = state(); !last.complete) {
    std::string sources;
    EndRun(last, sources);
    last.complete = true;
    last.progress = 1;
    PORTENT_TRY(Write(last, {sources, {}, {}}));
    PORTENT_TRY(Checkpoint());
  }
  if (fs::exists(files_[kResults].name)) return {};
  for (const File& file : files_) {
    if (std::rename(file.draft.c_str(), file.name.c_str()) != 0 && !(errno == ENOENT && fs::exists(file.name))) {
      return SystemFault("write", file.name);
    }
  }
  return Sync(checkpoint_.parent_path());
}

}  // namespace portent

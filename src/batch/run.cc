#include "batch/run.h"

#include <condition_variable>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "batch/batch_model.h"
#include "batch/shard_writer.h"
#include "batch/splitter.h"
#include "catalog/stamp.h"

namespace portent {
namespace {

// Each thread takes a piece, answers it and hands it in, so a piece stays in one core's cache from end to end.
class Conveyor {
 public:
  Conveyor(Splitter& splitter, BatchModel& model, ShardWriter& writer, const BatchObserver& observer)
      : splitter_(splitter), model_(model), writer_(writer), observer_(observer), working_(model.callers()) {}

  Result<void> Run() {
    constexpr auto kReportInterval = std::chrono::milliseconds(50);
    constexpr auto kCheckpointInterval = std::chrono::seconds(1);
    constexpr size_t kMostUnsaved = 8 * kMiB;  // So that little is left to wait for at the end.
    std::vector<std::jthread> threads(model_.callers());
    for (std::jthread& thread : threads) thread = std::jthread([this] { Leave(Work()); });

    Result<void> saved;
    auto checkpoint_at = Clock::now() + kCheckpointInterval;
    for (std::unique_lock lock(mutex_); !ended_.wait_for(lock, kReportInterval, [&] { return working_ == 0; });) {
      lock.unlock();
      const ShardWriter::State state = writer_.state();
      observer_.advance(state.counts, state.progress);
      if (saved && (Clock::now() >= checkpoint_at || writer_.UnsavedBytes() >= kMostUnsaved)) {
        Report(saved = writer_.Checkpoint());
        checkpoint_at = Clock::now() + kCheckpointInterval;
      }
      lock.lock();
    }
    if (outcome_) return writer_.Finish();
    // Once a sync has failed, another may claim success for what was lost.
    if (saved) std::ignore = writer_.Checkpoint();
    return outcome_;
  }

 private:
  Result<void> Work() try {
    for (Piece piece; const std::optional<size_t> turn = PORTENT_TRY(Take(piece));) {
      PORTENT_TRY(model_.Answer(piece));
      HandIn(*turn, std::move(piece.outcome));
    }
    return {};
  } catch (const std::bad_alloc&) {
    return Fail(Code::kInternal, "there is not enough memory; use fewer threads or a smaller batch size");
  }

  Result<std::optional<size_t>> Take(Piece& piece) {
    // While one piece is slow, only so many may wait behind it.
    constexpr size_t kWaitingPerThread = 16;
    const std::lock_guard reading(reading_);
    {
      std::unique_lock lock(mutex_);
      room_.wait(lock, [&] { return !outcome_ || taken_ - written_ < kWaitingPerThread * model_.callers(); });
      if (!outcome_) return std::nullopt;
    }
    const Result<bool> found = splitter_.Next(piece);
    if (!found) Report(std::unexpected(found.error()));  // Before another thread can read on.
    return found == true ? std::optional(taken_++) : std::nullopt;
  }

  // Whoever finds the next piece in line writes it. It is out of `answered_` meanwhile, so nobody else can.
  void HandIn(size_t turn, Outcome outcome) {
    std::unique_lock lock(mutex_);
    answered_.emplace(turn, std::move(outcome));
    while (const auto next = answered_.extract(written_)) {
      lock.unlock();
      if (const Result<void> appended = writer_.Append(next.mapped()); !appended) return Report(appended);
      observer_.wrote(next.mapped().predictions.size());
      lock.lock();
      ++written_;
      room_.notify_one();
    }
  }

  void Report(const Result<void>& result) {
    const std::lock_guard lock(mutex_);
    if (outcome_) outcome_ = result;
    room_.notify_all();
  }

  void Leave(const Result<void>& result) {
    Report(result);
    const std::lock_guard lock(mutex_);
    if (--working_ == 0) ended_.notify_one();
  }

  Splitter& splitter_;
  BatchModel& model_;
  ShardWriter& writer_;
  const BatchObserver& observer_;

  std::mutex reading_;  // For the splitter and `taken_`. Taken before `mutex_`.
  size_t taken_ = 0;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ended_;
  std::map<size_t, Outcome> answered_;
  size_t written_ = 0;
  size_t working_;
  Result<void> outcome_;
};

// Sets the spec's digest to that of the very files that were loaded.
Result<std::unique_ptr<BatchModel>> LoadPinned(BatchSpec& spec, const LoadOptions& options) {
  const Stamp stamp(spec.model);
  const std::string digest = PORTENT_TRY(stamp.Digest());
  if (!spec.model_digest.empty() && spec.model_digest != digest) {
    return Fail(Code::kNotNow, "the files of {} have changed since the job was created; create another",
                Quoted(spec.model_name));
  }
  spec.model_digest = digest;
  auto model = (spec.model.kind == ModelKind::kTensor ? LoadTensorBatchModel : LoadLanguageBatchModel)(spec, options);
  if (stamp.IsCurrent()) return model;
  return Fail(Code::kNotNow, "the files of {} changed as they were loaded; try again", Quoted(spec.model_name));
}

}  // namespace

Result<BatchCounts> RunBatch(BatchSpec spec, const LoadOptions& options, const BatchObserver& observer) try {
  std::signal(SIGXFSZ, SIG_IGN);  // So that a file past its limit of size is an error like any other.
  std::vector<InputFile> inputs = PORTENT_TRY(ListInputs(spec));
  const std::unique_ptr<BatchModel> model = PORTENT_TRY(LoadPinned(spec, options));
  const auto split = [&] {
    return Splitter(spec, inputs, model->pipeline(), options.limits, model->piece_size(), observer.note);
  };
  PORTENT_TRY(split().CheckHasRecords());

  const Descriptor lock = PORTENT_TRY(ClaimShard(spec, inputs, observer.note));
  ShardWriter writer(spec, inputs);
  PORTENT_TRY(writer.Open());
  const ShardWriter::State start = writer.state();
  if (start.complete || start.next != InputPosition()) {
    observer.note(start.complete
                      ? "this job had already finished"
                      : fmt::format("resuming after {} records", start.counts.predictions + start.counts.errors));
  }
  observer.advance(start.counts, start.progress);
  Splitter splitter = split();
  splitter.ResumeAt(start.next);
  PORTENT_TRY(start.complete ? writer.Finish() : Conveyor(splitter, *model, writer, observer).Run());
  return writer.state().counts;
} catch (const std::filesystem::filesystem_error& error) {
  errno = error.code().value();
  return SystemFault("use", error.path1());
}

}  // namespace portent

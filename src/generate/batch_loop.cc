#include "generate/batch_loop.h"

#include <algorithm>
#include <ranges>

namespace portent {
namespace {

// How long a step may spend on prompts. This bounds the pause in a stream, and the work done after a cancellation.
constexpr auto kSliceBesideStreams = std::chrono::milliseconds(40);
constexpr auto kSliceAlone = std::chrono::milliseconds(250);
constexpr size_t kSmallestSlice = 16;

// A job waits for another that is reading the same text, if that spares it this many tokens.
constexpr size_t kWorthWaitingFor = 32;

// Up to about this many tokens, a step takes little longer than reading the weights does, so guesses are cheap.
constexpr size_t kCheapStepTokens = 12;

constexpr auto kPausedPollInterval = std::chrono::milliseconds(5);

// The last token is always decoded afresh if its logits are needed.
std::span<const Token> Reusable(const Job& job) {
  return std::span(job.tokens).first(job.tokens.size() - (job.generates ? 1 : 0));
}

}  // namespace

BatchLoop::BatchLoop(std::unique_ptr<Decoder> decoder)
    : decoder_(std::move(decoder)), cache_(*decoder_), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void BatchLoop::Submit(std::shared_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back({.job = std::move(job)});
  woken_ = true;
  wake_.notify_one();
}

void BatchLoop::Wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  wake_.notify_one();
}

void BatchLoop::Run(const std::stop_token& stop) {
  for (bool stalled = false;;) {
    std::list<Running> arrived;
    {
      std::unique_lock lock(mutex_);
      const auto woken = [&] { return woken_; };
      if (running_.empty() && !wake_.wait(lock, stop, woken)) return;
      if (stalled) wake_.wait_for(lock, stop, kPausedPollInterval, woken);
      woken_ = false;
      arrived.swap(arrived_);
    }
    for (Running& running : arrived) {
      running.unread = running.job->tokens.size() - cache_.Longest(Reusable(*running.job), running.job->owner);
    }
    running_.splice(running_.end(), arrived);

    const auto now = Clock::now();
    for (Running& running : running_) {
      const Job::Pause pause = running.job->CheckPause();
      running.waits = pause != Job::Pause::kNone;
      running.paused = pause == Job::Pause::kForReader;
      if (auto wanted = running.job->CheckWanted(now); !wanted) Finish(running, std::move(wanted));
    }
    const Step step = Plan();
    if (step.tokens > 0) Take(step);
    stalled = std::erase_if(running_, [](const Running& running) { return running.finished; }) == 0 && step.tokens == 0;
  }
}

BatchLoop::Step BatchLoop::Plan() {
  const bool has_room =
      std::ranges::none_of(running_, [](const Running& running) { return running.sequence && !running.paused; });
  std::vector<Running*> streams;
  std::vector<Running*> readers;
  for (Running& running : running_) {
    if (has_room) running.displaced = false;
    if (running.finished || running.displaced || running.waits) continue;
    (running.sequence && running.unread == 1 ? streams : readers).push_back(&running);
  }
  Step step;
  const bool guesses = readers.empty() && info().batch_invariant && streams.size() < kCheapStepTokens;
  AddStreams(streams, guesses ? kCheapStepTokens - streams.size() : 0, step);

  // Shortest first gives quick answers to short prompts; oldest first, on every other step, lets none starve.
  if (++steps_ % 2 == 0) std::ranges::stable_sort(readers, {}, &Running::unread);
  const double affordable = (step.tokens > 0 ? kSliceBesideStreams : kSliceAlone) / time_per_token_;
  const size_t slice = std::max(kSmallestSlice, static_cast<size_t>(affordable));
  const size_t most_tokens = std::min(step.tokens + slice, Decoder::kMaxStepTokens);
  for (Running* running : readers) {
    if (step.tokens == most_tokens) break;
    if (!running->sequence && !Start(*running)) continue;
    if (running->unread == 0) {
      Finish(*running, {});
    } else {
      Add(*running, std::min(running->unread, most_tokens - step.tokens), step);
    }
  }
  return step;
}

bool BatchLoop::Start(Running& running) {
  const auto tokens = Reusable(*running.job);
  const std::string& owner = running.job->owner;
  const size_t cached = cache_.Longest(tokens, owner);
  const auto is_reading_the_same = [&](const Running& other) {
    return other.sequence && !other.paused && other.job->owner == owner &&
           CommonPrefix(other.job->tokens, tokens) >= cached + kWorthWaitingFor;
  };
  if (std::ranges::any_of(running_, is_reading_the_same)) return false;
  running.sequence = cache_.Lease(tokens, owner);
  if (!running.sequence && DropPausedCache()) running.sequence = cache_.Lease(tokens, owner);
  if (!running.sequence) return false;
  running.unread = running.job->tokens.size() - cache_.Length(*running.sequence);
  if (!std::exchange(running.started, true)) running.job->reused_length = cache_.Length(*running.sequence);
  return true;
}

void BatchLoop::Add(Running& running, size_t count, Step& step) {
  const bool wants_logits = running.job->generates && count == running.unread;
  step.jobs.push_back(&running);
  step.inputs.push_back(
      {*running.sequence, std::span(running.job->tokens).last(running.unread).first(count), wants_logits ? 1U : 0U});
  step.tokens += count;
}

void BatchLoop::AddStreams(std::span<Running* const> streams, size_t spare_tokens, Step& step) {
  for (Running* running : streams) {
    const Job& job = *running->job;
    running->guessed = {job.tokens.back()};
    if (job.speculates) {
      running->drafter.Guess(job.tokens, std::min(spare_tokens, info().context_size - job.tokens.size()),
                             running->guessed);
    }
    const size_t count = running->guessed.size();
    spare_tokens -= count - 1;
    step.jobs.push_back(running);
    step.inputs.push_back({*running->sequence, running->guessed, job.generates ? count : 0});
    step.tokens += count;
  }
}

void BatchLoop::Take(const Step& step) {
  const auto start = Clock::now();
  if (const Result<void> decoded = decoder_->Decode(step.inputs); !decoded) {
    if (decoded.error().code == Code::kBusy && MakeRoom()) return;
    for (Running* running : step.jobs) {
      cache_.Release(*std::exchange(running->sequence, std::nullopt), 0, 0);
      Finish(*running, decoded);
    }
    return;
  }
  if (step.tokens >= kSmallestSlice) time_per_token_ = (Clock::now() - start) / step.tokens;

  size_t output = 0;
  for (const auto& [running, input] : std::views::zip(step.jobs, step.inputs)) {
    Advance(*running, input, output);
    output += input.outputs;
  }
}

// Each token is picked from its own logits, as it would be with no guesses; a right guess only has them ready early.
void BatchLoop::Advance(Running& running, const Decoder::Input& input, size_t first_output) {
  const size_t guesses = std::max<size_t>(input.outputs, 1) - 1;
  const size_t known = input.tokens.size() - guesses;
  cache_.Extend(input.sequence, input.tokens);
  running.unread -= known;
  if (running.unread > 0) return;

  Job& job = *running.job;
  Result<bool> goes_on = input.outputs > 0 ? job.Continue(decoder_->Logits(first_output)) : false;
  size_t right = 0;
  while (right < guesses && goes_on == true && job.tokens.back() == input.tokens[known + right] &&
         job.CheckPause() == Job::Pause::kNone) {
    goes_on = job.Continue(decoder_->Logits(first_output + ++right));
  }
  if (guesses > 0) {
    running.drafter.Learn(guesses, right);
    cache_.Trim(input.sequence, cache_.Length(input.sequence) - (guesses - right));
  }
  running.unread = 1;
  if (goes_on != true) Finish(running, goes_on.transform([](bool) {}));
}

bool BatchLoop::DropPausedCache() {
  const auto paused =
      std::ranges::find_if(running_, [](const Running& running) { return running.paused && running.sequence; });
  if (paused == running_.end()) return false;
  cache_.Release(*std::exchange(paused->sequence, std::nullopt), 0, 0);
  return true;
}

// Idle caches go first, then those of paused jobs, then that of the youngest. Each reads its tokens again later.
bool BatchLoop::MakeRoom() {
  if (cache_.EvictOne() || DropPausedCache()) return true;
  const auto holds_cache = [](const Running& running) { return running.sequence.has_value(); };
  if (std::ranges::count_if(running_, holds_cache) < 2) return false;
  Running& youngest = *std::ranges::find_last_if(running_, holds_cache).begin();
  cache_.Release(*std::exchange(youngest.sequence, std::nullopt), 0, 0);
  youngest.displaced = true;
  return true;
}

void BatchLoop::Finish(Running& running, Result<void> outcome) {
  Job& job = *running.job;
  job.Finish(std::move(outcome));
  running.finished = true;
  if (!running.sequence) return;
  cache_.Release(*std::exchange(running.sequence, std::nullopt), job.cache_length, job.context_length);
  for (Running& other : running_) other.displaced = false;
}

}  // namespace portent

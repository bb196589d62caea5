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

// The last token is always decoded afresh if its logits are needed.
std::span<const Token> Reusable(const Job& job) {
  return std::span(job.tokens).first(job.tokens.size() - (job.generates ? 1 : 0));
}

}  // namespace

BatchLoop::BatchLoop(std::unique_ptr<Decoder> decoder)
    : decoder_(std::move(decoder)), cache_(*decoder_), thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void BatchLoop::Submit(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back({.job = std::move(job)});
  wake_.notify_one();
}

void BatchLoop::Run(const std::stop_token& stop) {
  while (true) {
    std::list<Running> arrived;
    {
      std::unique_lock lock(mutex_);
      if (!wake_.wait(lock, stop, [&] { return !running_.empty() || !arrived_.empty(); })) return;
      arrived.swap(arrived_);
    }
    for (Running& running : arrived) {
      running.unread = running.job->tokens.size() - cache_.Longest(Reusable(*running.job));
    }
    running_.splice(running_.end(), arrived);

    const auto now = Clock::now();
    for (Running& running : running_) {
      if (auto wanted = running.job->CheckWanted(now); !wanted) Finish(running, std::move(wanted));
    }
    if (const Step step = Plan(); step.tokens > 0) Take(step);
    std::erase_if(running_, [](const Running& running) { return running.finished; });
  }
}

BatchLoop::Step BatchLoop::Plan() {
  Step step;
  std::vector<Running*> readers;
  for (Running& running : running_) {
    if (running.finished || running.displaced) continue;
    if (running.sequence && running.unread == 1) {
      Add(running, 1, step);
    } else {
      readers.push_back(&running);
    }
  }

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
  const size_t cached = cache_.Longest(tokens);
  const auto is_reading_the_same = [&](const Running& other) {
    return other.sequence && CommonPrefix(other.job->tokens, tokens) >= cached + kWorthWaitingFor;
  };
  if (std::ranges::any_of(running_, is_reading_the_same)) return false;
  running.sequence = cache_.Lease(tokens);
  if (running.sequence) running.unread = running.job->tokens.size() - cache_.Length(*running.sequence);
  return running.sequence.has_value();
}

void BatchLoop::Add(Running& running, size_t count, Step& step) {
  const bool wants_logits = running.job->generates && count == running.unread;
  step.jobs.push_back(&running);
  step.inputs.push_back(
      {*running.sequence, std::span(running.job->tokens).last(running.unread).first(count), wants_logits ? 1U : 0U});
  step.tokens += count;
}

void BatchLoop::Take(const Step& step) {
  const auto start = Clock::now();
  if (const Result<void> decoded = decoder_->Decode(step.inputs); !decoded) {
    if (decoded.error().code == Code::kBusy && MakeRoom()) return;
    for (Running* running : step.jobs) Finish(*running, decoded);
    return;
  }
  if (step.tokens >= kSmallestSlice) time_per_token_ = (Clock::now() - start) / step.tokens;

  size_t output = 0;
  for (const auto& [running, input] : std::views::zip(step.jobs, step.inputs)) {
    cache_.Extend(input.sequence, input.tokens);
    running->unread -= input.tokens.size();
    if (running->unread > 0) continue;
    const Result<bool> goes_on = input.outputs > 0 ? running->job->Continue(decoder_->Logits(output++)) : false;
    if (goes_on == true) {
      running->unread = 1;
    } else {
      Finish(*running, goes_on.transform([](bool) {}));
    }
  }
}

// Idle caches go first, then that of the youngest job, which reads its tokens again later.
bool BatchLoop::MakeRoom() {
  if (cache_.EvictOne()) return true;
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

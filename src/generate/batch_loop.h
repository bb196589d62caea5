#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "generate/drafter.h"
#include "generate/prefix_cache.h"

namespace portent {

// Tokens to read and, optionally, to continue. Its methods run on the loop's thread and must not block.
class Job {
 public:
  virtual ~Job() = default;

  // Asked before every step. An error ends the job.
  [[nodiscard]] virtual Result<void> CheckWanted(Clock::time_point now) const = 0;

  // A paused job takes no steps. One that waits for its reader may wait long, so others may take its cache.
  enum class Pause { kNone, kBriefly, kForReader };
  [[nodiscard]] virtual Pause CheckPause() const { return Pause::kNone; }

  // If `generates`, called with the logits that follow `tokens`. Append a token and return true to go on.
  virtual Result<bool> Continue(std::span<const float> logits) = 0;

  // Called exactly once, last.
  virtual void Finish(Result<void> outcome) = 0;

  std::vector<Token> tokens;  // The whole sequence: at least one token, and no more than the context size.
  std::string owner;          // Jobs share what they have read only with others of the same owner.
  bool generates = false;
  bool speculates = false;
  size_t reused_length = 0;  // Set by the loop: how many tokens came from the cache at the start.
  // Read after Finish: how many of the tokens are worth caching, and how many of those are a session's context.
  size_t cache_length = 0;
  size_t context_length = 0;
};

// The one thread that drives a decoder. Each step carries a token for every stream, and a slice of the waiting
// prompts that is sized to keep the step short.
class BatchLoop {
 public:
  explicit BatchLoop(std::unique_ptr<Decoder> decoder);

  [[nodiscard]] const DecoderInfo& info() const { return decoder_->info(); }

  // From any thread. Every job must have finished before the loop is destroyed.
  void Submit(std::shared_ptr<Job> job);

  // From any thread, when a job is no longer paused. Otherwise the loop notices within some milliseconds.
  void Wake();

  // Ends the thread, once every job has finished.
  void Join() { thread_ = {}; }

 private:
  struct Running {
    std::shared_ptr<Job> job;
    std::optional<SequenceId> sequence;
    size_t unread = 0;       // An estimate until there is a sequence.
    bool displaced = false;  // Lost its cache to an older job, and waits for one to finish.
    bool started = false;
    bool paused = false;  // For its reader.
    bool waits = false;   // For that or anything else.
    bool finished = false;
    Drafter drafter;
    std::vector<Token> guessed;  // For this step: the last token, then any guesses.
  };
  struct Step {
    std::vector<Running*> jobs;
    std::vector<Decoder::Input> inputs;
    size_t tokens = 0;
  };

  void Run(const std::stop_token& stop);
  Step Plan();
  bool Start(Running& running);
  void Add(Running& running, size_t count, Step& step);
  void AddStreams(std::span<Running* const> streams, size_t spare_tokens, Step& step);
  void Take(const Step& step);
  void Advance(Running& running, const Decoder::Input& input, size_t first_output);
  bool MakeRoom();
  bool DropPausedCache();
  void Finish(Running& running, Result<void> outcome);

  const std::unique_ptr<Decoder> decoder_;

  // For the loop's thread only.
  PrefixCache cache_;
  std::list<Running> running_;  // Oldest first.
  std::chrono::duration<double> time_per_token_ = std::chrono::milliseconds(2);
  size_t steps_ = 0;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::list<Running> arrived_;
  bool woken_ = false;
  std::jthread thread_;
};

}  // namespace portent

#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "base/admission.h"
#include "base/metrics.h"
#include "base/workers.h"
#include "features/pipeline.h"
#include "predict/engine.h"

namespace portent {

// Queues the requests for one model and runs them on a thread of its own, so that no model waits for another.
// Requests that are already waiting share a run if that cannot change their answers, and texts share one even
// though padding changes their rounding. It never waits for more.
//
// Threading: call Submit from any thread. `done` may run on any thread, never inside Submit, and must not block.
class Predictor {
 public:
  using Done = std::move_only_function<void(Result<Batches>)>;

  struct Options {
    size_t max_queued = 1024;
    Clock::duration max_wait = Clock::duration::max();  // That a newcomer is expected to have.
    // Posts to the thread that reads requests. A run known to take microseconds goes there, since handing it to
    // another thread would cost more than doing it. It must run what it is given while the Predictor lives.
    std::function<void(Task)> post_nearby{};
    size_t codec_threads = 1;
    std::shared_ptr<ModelMetrics> metrics{};
  };

  using Ticket = Admission::Ticket;

  Predictor(std::unique_ptr<Engine> engine, Pipeline pipeline, Options options);
  // Waits for the requests under way.
  ~Predictor();

  [[nodiscard]] const Signature& signature() const { return pipeline_.graph; }
  [[nodiscard]] const Pipeline& pipeline() const { return pipeline_; }
  // For reading and writing this model's large bodies, away from the network's thread and from other models'.
  [[nodiscard]] Workers& codecs() { return codecs_; }

  [[nodiscard]] bool IsOnGpu() const { return engine_->IsOnGpu(); }
  // Whether its cost depends only on sizes, and small inputs have been seen to take microseconds.
  [[nodiscard]] bool IsQuick() const { return quick_below_ > 0; }
  [[nodiscard]] bool shares_runs() const { return shares_runs_; }
  [[nodiscard]] bool pads_texts() const { return pads_texts_; }

  // Ask before decoding a request, so that a refusal costs nothing. kBusy if the queue is too long or too slow.
  Result<Ticket> Admit(std::stop_token stop = {}, Clock::time_point now = Clock::now());

  // `done` runs exactly once, even after a stop or a missed deadline, with the instances in order. `decoding` is how
  // long the inputs took on `codecs()`.
  void Submit(Ticket ticket, Batches inputs, Patience patience, Done done, Clock::duration decoding = {});

  // Runs on the caller's thread, past the queue. Any number of threads may do so if the engine computes on one, and
  // nothing is submitted.
  Result<Batches> RunHere(Batches inputs);

 private:
  struct Request {
    Batches inputs;
    size_t elements;
    Patience patience;
    Done done;
    Clock::time_point queued;
    bool is_texts;
    bool is_lone = false;  // An error need not say which instance failed.
    Ticket ticket{};
    Clock::duration decoding{};
  };

  [[nodiscard]] bool AreTexts(const Batches& inputs) const;
  void Schedule(size_t elements);
  void Drain(bool nearby);
  [[nodiscard]] std::pair<size_t, size_t> NextGroup() const;
  std::vector<Request> TakeFront(size_t count);
  void Serve(std::vector<Request>& group, bool nearby);
  void LearnCost(std::span<const Request> served, Clock::duration took);
  bool RunShared(std::vector<Request>& group);
  void RunTexts(std::vector<Request>& group);
  Result<Batches> RunAlone(const Request& request, bool nearby);
  Result<void> RunOrSplit(const Batch& batch, std::optional<size_t> first, const Patience* patience, Batches& outputs);
  void CountRun(size_t instances, Clock::time_point start) const;
  void Record(std::span<const Request> served, Clock::time_point start);

  const std::unique_ptr<Engine> engine_;
  const Pipeline pipeline_;
  const Options options_;
  const bool shares_runs_;
  const bool pads_texts_;

  Admission admission_{options_.max_queued, /*fewest=*/2};
  std::atomic<Clock::duration> usual_cost_{};
  std::array<Clock::duration, 8> recent_costs_{};

  std::mutex mutex_;
  std::condition_variable drained_;
  std::deque<Request> queue_;
  bool draining_ = false;                // Whoever drains is the only one to touch the engine.
  std::atomic<size_t> quick_below_ = 0;  // Inputs of fewer elements have been seen to run in microseconds.

  // Last, so that they finish first.
  Workers codecs_{options_.codec_threads};
  Workers worker_{1};
};

}  // namespace portent

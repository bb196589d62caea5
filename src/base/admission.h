#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.h"

namespace portent {

// Counts the requests that wait for one model. While most callers hang up before they are served, it lets in only as
// many as can be served well within their patience, so that work isn't spent on the rest. Any thread may use it.
class Admission {
 public:
  struct Leave {
    Clock::time_point entered;
    std::stop_token stop;
    bool was_queued = false;  // Behind more than may always wait. If not, a shorter queue would not have helped.
    std::optional<Clock::time_point> served{};

    void operator()(Admission* admission) const;
  };
  // A place in the queue. It must not outlive the Admission.
  using Ticket = std::unique_ptr<Admission, Leave>;

  // However impatient the callers, `fewest` may wait.
  Admission(size_t most, size_t fewest) : most_(most), fewest_(std::min(fewest, most)), room_(most) {}

  // Null if there is no room. `stop` is requested if the caller hangs up.
  Ticket Enter(std::stop_token stop, Clock::time_point now);

  // The wait is over, although the place is kept: to hang up now is not to give up.
  static void MarkServed(Ticket& ticket);

  [[nodiscard]] size_t count() const { return count_; }

  // For a refusal's message, if the queue is shorter than usual.
  [[nodiscard]] const char* Remark() const { return room_ < most_ ? ", and others have given up waiting" : ""; }

  // What a Ticket reports when it goes.
  void NoteGivingUp(Clock::time_point entered, Clock::time_point left);
  void NoteService(Clock::duration waited);

 private:
  const size_t most_;
  const size_t fewest_;
  std::atomic<size_t> count_ = 0;

  std::mutex mutex_;  // For changing what follows.
  std::atomic<size_t> room_;
  std::atomic<int> losses_ = 0;  // Callers who gave up, less those served since.
  Clock::time_point losing_since_;
  Clock::duration patience_{};
  Clock::time_point forget_at_;
};

}  // namespace portent

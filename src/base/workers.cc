#include "base/workers.h"

#include <boost/asio/post.hpp>

#include <boost/asio/thread_pool.hpp>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

namespace portent {
struct Workers::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(size_t threads) : pool_(std::make_unique<Pool>(threads)) {}
Workers::~Workers() { Join(); }
void Workers::Join() { pool_->join(); }
void Workers::Post(Task task) { boost::asio::post(pool_->get_executor(), std::move(task)); }

bool Rest(Clock::duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
}

// Its thread wakes only when an alarm is due or one is set for sooner, so the usual alarm, set far ahead and soon
// dropped, costs no switch of thread.
class Alarm::Clockwork {
 public:
  static Clockwork& Shared() {
    static Clockwork clockwork;
    return clockwork;
  }

  void Add(Alarm& alarm) {
    const std::lock_guard lock(mutex_);
    set_.emplace(alarm.time_, &alarm);
    if (alarm.time_ >= next_wake_) return;
    next_wake_ = alarm.time_;
    sooner_.notify_one();
  }

  void Remove(Alarm& alarm) {
    const std::lock_guard lock(mutex_);
    set_.erase({alarm.time_, &alarm});
  }

 private:
  void Run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!stop.stop_requested()) {
      const auto now = Clock::now();
      while (!set_.empty() && set_.begin()->first <= now) set_.extract(set_.begin()).value().second->ring_();
      const auto wake =
          std::min(now + std::chrono::hours(1), set_.empty() ? Clock::time_point::max() : set_.begin()->first);
      next_wake_ = wake;
      sooner_.wait_until(lock, stop, wake, [&] { return next_wake_ < wake; });
    }
  }

  std::mutex mutex_;
  std::condition_variable_any sooner_;
  std::set<std::pair<Clock::time_point, Alarm*>> set_;
  Clock::time_point next_wake_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

Alarm::Alarm(Clock::time_point time, Task ring) : time_(time), ring_(std::move(ring)) {
  Clockwork::Shared().Add(*this);
}
Alarm::~Alarm() { Clockwork::Shared().Remove(*this); }

}  // namespace portent

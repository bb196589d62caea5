#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"

namespace portent {

using Task = std::move_only_function<void()>;

// Threads that run tasks in the order posted. Destruction waits for every task.
class Workers {
 public:
  explicit Workers(size_t threads);
  ~Workers();

  void Post(Task task);

  // Waits for every task, and takes no more.
  void Join();

 private:
  struct Pool;
  std::unique_ptr<Pool> pool_;
};

// Sleeps, and returns true unless `stop` was requested, which ends the sleep.
bool Rest(Clock::duration time, const std::stop_token& stop);

// Calls `ring` on a shared thread at `time`, unless destroyed first. Once the destructor returns, it isn't running.
class Alarm {
 public:
  Alarm(Clock::time_point time, Task ring);
  ~Alarm();

 private:
  class Clockwork;
  const Clock::time_point time_;
  Task ring_;
};

}  // namespace portent

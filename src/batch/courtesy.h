#pragma once

#include <csignal>
#include <thread>
#include <vector>

#include "base/clock.h"

namespace portent {

// Keeps this process out of a server's way. Make one, before any other thread: they all get Linux's idle priority.
// While the server has requests, which it says by sending kSignal, that is not enough:
// - The scheduler now and then gives an idle task a turn, and looks again only at its next tick, milliseconds later.
//   A thread on each core wakes often, just to make it look.
// - The kernel writes to the disk at full priority, so results are written no faster than a set rate.
class Courtesy {
 public:
  static constexpr int kSignal = SIGUSR1;

  Courtesy();

  // Sleeps for as long as so many bytes should take. For one thread at a time.
  void PaceWriting(size_t bytes);

 private:
  std::vector<std::jthread> wakers_;
  Clock::time_point paid_until_;
};

}  // namespace portent

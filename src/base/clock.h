#pragma once

#include <chrono>
#include <stop_token>

#include "base/error.h"

namespace portent {

using Clock = std::chrono::steady_clock;

// Tells whether anyone still wants a piece of work. Every request carries one.
struct Patience {
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop;

  [[nodiscard]] Result<void> Check(Clock::time_point now = Clock::now()) const {
    if (stop.stop_requested()) return Fail(Code::kCancelled, "the request was cancelled");
    if (now >= deadline) {
      return Fail(Code::kTimedOut, "the request passed its deadline; send less, or raise the timeout");
    }
    return {};
  }
};

}  // namespace portent

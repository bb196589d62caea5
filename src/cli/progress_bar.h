#pragma once

#include <memory>
#include <string>

#include "base/clock.h"

namespace indicators {
class ProgressBar;
}

namespace portent {

// A bar on stderr, if that is a terminal. For one thread at a time.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();

  // `fraction` is from 0 to 1.
  void Show(double fraction, const std::string& detail);
  // Leaves the bar where it is, so that other text can follow.
  void End();

 private:
  const bool terminal_;
  std::unique_ptr<indicators::ProgressBar> bar_;
  Clock::time_point next_draw_;
};

}  // namespace portent

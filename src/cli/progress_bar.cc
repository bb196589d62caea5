#include "cli/progress_bar.h"

#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

namespace portent {

ProgressBar::ProgressBar() : terminal_(isatty(STDERR_FILENO) != 0) {}
ProgressBar::~ProgressBar() { End(); }

void ProgressBar::Show(double fraction, const std::string& detail) {
  namespace option = indicators::option;
  constexpr size_t kSteps = 1000;
  if (!terminal_ || (bar_ && (bar_->is_completed() || (fraction < 1 && Clock::now() < next_draw_)))) return;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  if (!bar_) {
    bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth{20}, option::MaxProgress{kSteps},
                                                     option::ShowPercentage{true}, option::Stream{std::cerr});
  }
  bar_->set_option(option::PostfixText{detail});
  bar_->set_progress(static_cast<size_t>(fraction * kSteps));
}

void ProgressBar::End() {
  if (bar_ && !bar_->is_completed()) std::cerr << '\n';  // A full bar ends its own line.
  bar_.reset();
}

}  // namespace portent

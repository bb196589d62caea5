#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace portent {

// How a pull reports on itself, from the thread that runs it. All text is safe to print.
struct PullProgress {
  // Something to tell the user once.
  std::function<void(std::string_view text)> note = [](std::string_view) {};
  // Called many times for each long step, with counts of bytes. `done` falls when a download starts over.
  std::function<void(std::string_view step, uint64_t done, uint64_t total)> advance = [](auto...) {};
};

}  // namespace portent

#include "generate/text_stream.h"

#include <simdutf.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace portent {

std::string TextStream::Add(std::string_view bytes) {
  partial_character_ += bytes;
  const size_t whole = simdutf::trim_partial_utf8(partial_character_.data(), partial_character_.size());
  held_ += ToValidUtf8(std::string_view(partial_character_).substr(0, whole));
  partial_character_.erase(0, whole);

  size_t stop_at = std::string::npos;
  for (const std::string& stop : stops_) stop_at = std::min(stop_at, held_.find(stop));
  if (stop_at != std::string::npos) {
    stopped_ = true;
    partial_character_.clear();
    return std::exchange(held_, {}).substr(0, stop_at);
  }

  size_t ready = 0;
  const auto may_begin_here = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(ready));
  };
  while (ready < held_.size() && std::ranges::none_of(stops_, may_begin_here)) ++ready;
  std::string chunk = held_.substr(0, ready);
  held_.erase(0, ready);
  return chunk;
}

std::string TextStream::Flush() {
  if (!std::exchange(partial_character_, {}).empty()) held_ += "\uFFFD";
  return std::exchange(held_, {});
}

}  // namespace portent

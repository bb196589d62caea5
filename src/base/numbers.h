#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace portent {

// Empty unless all of `text` is a number that fits.
template <class T>
std::optional<T> ParseNumber(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace portent

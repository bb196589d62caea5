#pragma once

#include <fmt/format.h>

#include <utility>

#include "portent/error.h"

namespace portent {

template <class... Args>
[[gnu::cold]] std::unexpected<Error> Fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace portent

// Yields the value of a Result, or returns its error from the enclosing function.
#define PORTENT_TRY(...)                                         \
  ({                                                             \
    auto&& portent_result = (__VA_ARGS__);                       \
    if (!portent_result) [[unlikely]]                            \
      return std::unexpected(std::move(portent_result).error()); \
    *std::move(portent_result);                                  \
  })

#pragma once

#include <fmt/format.h>

#include <boost/config/helper_macros.hpp>
#include <utility>

#include "portent/error.h"

namespace portent {

template <class... Args>
[[gnu::cold]] std::unexpected<Error> Fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{code, fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace portent

// Yields the value of a Result, or returns its error from the enclosing function.
#define PORTENT_TRY(...) PORTENT_TRY_AS(BOOST_JOIN(portent_result_, __COUNTER__), __VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): `result` is a name to declare.
#define PORTENT_TRY_AS(result, ...)                      \
  ({                                                     \
    auto&& result = (__VA_ARGS__);                       \
    if (!result) [[unlikely]]                            \
      return std::unexpected(std::move(result).error()); \
    *std::move(result);                                  \
  })
// NOLINTEND(bugprone-macro-parentheses)

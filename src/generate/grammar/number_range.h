#pragma once

#include <cstdint>
#include <string>

namespace portent {

inline constexpr int64_t kLargestNumber = 999'999'999'999'999'999;

// A GBNF expression for the JSON numbers from `least` to `most`, which are in order and within kLargestNumber of zero.
// With `fractions`, those between the integers are included, spelled with no exponent.
std::string NumberRange(int64_t least, int64_t most, bool fractions);

}  // namespace portent

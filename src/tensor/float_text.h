#pragma once

#include <cstddef>
#include <span>

namespace portent {

// The room that printing one number needs, with its comma and what is scribbled past it.
inline constexpr size_t kNumberRoom = 32;

// Prints each value followed by a comma, and returns the new end. The text is short, always looks like a float
// ("2.0"), and reads back to the same bits, whether directly or by way of a double as in Python and JavaScript.
// What JSON lacks is spelled NaN, Infinity and -Infinity.
char* PrintFloats(std::span<const float> values, char* out);
char* PrintFloats(std::span<const double> values, char* out);

}  // namespace portent

#pragma once

#include <cstddef>
#include <span>
#include <string_view>

// Floats to text and back are most of the cost of a large request, and general routines take several times as long.
namespace portent {

// The room that printing one number needs, with its comma and what is scribbled past it.
inline constexpr size_t kNumberRoom = 32;

// Prints each value followed by a comma, and returns the new end. The text is short, always looks like a float
// ("2.0"), and reads back to the same bits, whether directly or by way of a double as in Python and JavaScript.
// What JSON lacks is spelled NaN, Infinity and -Infinity.
char* PrintFloats(std::span<const float> values, char* out);
char* PrintFloats(std::span<const double> values, char* out);

// Prints rows of `width` values as lists, each followed by `end`.
char* PrintFloatRows(std::span<const float> values, size_t width, char end, char* out);

enum class NumberSyntax {
  kJson,       // Perhaps followed by spaces.
  kFromChars,  // Also "01", ".5" and "inf".
};

// Reads each text as a number, rounded to the nearest float. Returns false at anything else, and at a number that is
// out of range. 32 bytes from the start of each must be readable.
bool ScanFloats(std::span<const std::string_view> texts, NumberSyntax syntax, float* out);

}  // namespace portent

// Printing is most of the cost of a large reply, and a general printer takes five times as long as this one.
#include "tensor/float_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace portent {
namespace {

template <class T>
char* PrintWithLibrary(T value, char* out) {
  using std::string_view;
  if (std::isnan(value)) return std::ranges::copy(string_view("NaN"), out).out;
  if (std::isinf(value)) return std::ranges::copy(string_view(value < 0 ? "-Infinity" : "Infinity"), out).out;
  char* end = std::to_chars(out, out + kNumberRoom, value).ptr;
  const bool looks_whole = string_view(out, end).find_first_of(".e") == string_view::npos;
  return looks_whole ? std::ranges::copy(string_view(".0"), end).out : end;
}

// floor(log10) of the gap between floats with this exponent field.
constexpr int GapMagnitude(int exponent_field) { return ((exponent_field - 150) * 78913) >> 18; }

// That gap, scaled by a power of ten into [1, 10).
constexpr std::array<double, 256> kScaledGap = [] {
  std::array<double, 256> gaps{};
  for (int field = 0; field < 256; ++field) {
    long double gap = 1;
    for (int i = 150; i < field; ++i) gap *= 2;
    for (int i = field; i < 150; ++i) gap /= 2;
    for (int i = 0; i < GapMagnitude(field); ++i) gap /= 10;
    for (int i = GapMagnitude(field); i < 0; ++i) gap *= 10;
    gaps[field] = static_cast<double>(gap);
  }
  return gaps;
}();

// The value is digits * 10^(exponent - 8), and there are exactly nine digits.
struct Decimal {
  uint32_t digits;
  int exponent;
};

// On the scale where the gap is in [1, 10), the nearest integer always reads back right. The nearest multiple of ten
// is shorter, and does too if it is within half a gap; the margin covers our rounding and a reader's.
Decimal ToDecimal(uint32_t fraction, int exponent_field) {
  const double gap = kScaledGap[exponent_field];
  const double scaled = gap * (fraction | 1U << 23);
  const int32_t tens =
      10 * static_cast<int32_t>(scaled * 0.1 + 0.5);      // NOLINT(bugprone-incorrect-roundings): positive.
  const auto units = static_cast<int32_t>(scaled + 0.5);  // NOLINT(bugprone-incorrect-roundings)
  const int32_t take_tens = -static_cast<int32_t>(std::abs(scaled - tens) < 0.5 * gap - 1e-6);
  const uint32_t digits = (tens & take_tens) | (units & ~take_tens);

  static constexpr uint32_t kPowers[] = {1, 10, 100};
  const int missing = static_cast<int>(digits < 100'000'000) + static_cast<int>(digits < 10'000'000);
  return {digits * kPowers[missing], GapMagnitude(exponent_field) + 8 - missing};
}

// A digit in each byte, the first in the lowest. Halves, quarters and eighths are each split off with one multiply.
uint64_t SpreadEightDigits(uint32_t number) {
  const uint64_t fours = number / 10'000 | uint64_t{number % 10'000} << 32;
  const uint64_t hundreds = (fours * 10'486 >> 20) & 0x7F'0000'007F;
  const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = (twos * 103 >> 10) & 0x000F'000F'000F'000F;
  return tens | (twos - 10 * tens) << 8;
}

void Store(uint64_t eight_chars, char* out) { std::memcpy(out, &eight_chars, sizeof eight_chars); }

char* PrintDecimal(Decimal decimal, char* out) {
  constexpr uint64_t kZeros = 0x3030'3030'3030'3030;
  const int exponent = decimal.exponent;
  const auto first = static_cast<char>('0' + decimal.digits / 100'000'000);
  const uint64_t spread = SpreadEightDigits(decimal.digits % 100'000'000);
  const uint64_t rest = spread | kZeros;
  const int rest_size = (std::bit_width(spread) + 7) / 8;

  if (exponent < 0 && exponent >= -4) {
    Store(kZeros, out);
    out[1] = '.';
    out += 1 - exponent;
    *out = first;
    Store(rest, out + 1);
    return out + 1 + rest_size;
  }
  const bool scientific = exponent < 0 || exponent > 7;
  const int whole = scientific ? 0 : exponent;
  *out = first;
  Store(rest, out + 1);
  out += 1 + whole;
  *out = '.';
  Store(rest >> (8 * whole), out + 1);
  out += 1 + std::max(rest_size - whole, 1);
  if (!scientific) return out;
  *out++ = 'e';
  return std::to_chars(out, out + 3, exponent).ptr;
}

char* PrintFloat(float value, char* out) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t fraction = bits & 0x7F'FFFF;
  const auto exponent_field = static_cast<int>(bits >> 23 & 0xFF);
  if (bits == 0) return std::ranges::copy(std::string_view("0.0"), out).out;
  // Below a power of two the gap is half as wide, which ToDecimal doesn't allow for.
  if (fraction == 0 || exponent_field == 0 || exponent_field == 0xFF) [[unlikely]] {
    return PrintWithLibrary(value, out);
  }
  *out = '-';
  return PrintDecimal(ToDecimal(fraction, exponent_field), out + (bits >> 31));
}

}  // namespace

char* PrintFloats(std::span<const float> values, char* out) {
  for (const float value : values) {
    out = PrintFloat(value, out);
    *out++ = ',';
  }
  return out;
}

char* PrintFloats(std::span<const double> values, char* out) {
  for (const double value : values) {
    out = PrintWithLibrary(value, out);
    *out++ = ',';
  }
  return out;
}

}  // namespace portent

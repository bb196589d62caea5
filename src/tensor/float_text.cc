// Highway compiles this file, and the -inl.h files in it, once for each instruction set.
#include "tensor/float_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/text.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/float_text.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace portent::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A float has a 64-bit lane to itself, which holds a number or up to eight characters, the first in the lowest byte.
inline constexpr hn::ScalableTag<int64_t> kWords;
inline constexpr hn::ScalableTag<double> kDoubles;
inline constexpr size_t kWordLanes = hn::MaxLanes(kWords);
using Words = hn::Vec<decltype(kWords)>;
using Doubles = hn::Vec<decltype(kDoubles)>;
using Condition = hn::Mask<decltype(kWords)>;

inline constexpr int64_t kEightZeros = 0x3030'3030'3030'3030;

HWY_INLINE Words Word(int64_t value) { return hn::Set(kWords, value); }
HWY_INLINE Doubles Double(double value) { return hn::Set(kDoubles, value); }
HWY_INLINE Condition Below(Doubles a, Doubles b) { return hn::RebindMask(kWords, a < b); }
HWY_INLINE Words ToWords(Doubles whole) { return hn::BitCast(kWords, whole + Double(0x1p52)) & Word(0xFFFF'FFFF); }
HWY_INLINE Doubles ToDoubles(Words small) {
  return hn::BitCast(kDoubles, small | hn::BitCast(kWords, Double(0x1p52))) - Double(0x1p52);
}
HWY_INLINE Words Times(Words small, int32_t factor) {
  const hn::Repartition<int32_t, decltype(kWords)> halves;
  return hn::MulEven(hn::BitCast(halves, small), hn::Set(halves, factor));
}

#include "tensor/print_floats-inl.h"
#include "tensor/scan_floats-inl.h"

}  // namespace portent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace portent {

namespace {

bool ScanWithLibrary(std::string_view text, NumberSyntax syntax, float& out) {
  if (syntax == NumberSyntax::kJson) text = Trimmed(text);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), out);
  if (error != std::errc() || end != text.end()) return false;
  if (text.starts_with('-')) text.remove_prefix(1);
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  return syntax != NumberSyntax::kJson ||
         (is_digit(0) && (text[0] != '0' || !is_digit(1)) && is_digit(text.find('.') + 1));
}

}  // namespace

HWY_EXPORT(Print);
char* PrintFloats(std::span<const float> values, char* out) {
  return HWY_DYNAMIC_DISPATCH(Print)(values, SIZE_MAX, ',', out);
}

char* PrintFloatRows(std::span<const float> values, size_t width, char end, char* out) {
  *out = '[';
  return HWY_DYNAMIC_DISPATCH(Print)(values, width, end, out + 1) - 1;
}

char* PrintFloats(std::span<const double> values, char* out) {
  for (const double value : values) out = HWY_STATIC_DISPATCH(PrintWithLibrary)(value, out);
  return out;
}

HWY_EXPORT(Scan);
bool ScanFloats(std::span<const std::string_view> texts, NumberSyntax syntax, float* out) {
  if (HWY_DYNAMIC_DISPATCH(Scan)(texts, out)) return true;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (std::isnan(out[i]) && !ScanWithLibrary(texts[i], syntax, out[i])) return false;
  }
  return true;
}

}  // namespace portent
#endif

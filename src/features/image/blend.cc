// Highway compiles this file once for each instruction set.
#include "features/image/blend.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/image/blend.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace portent::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// A lane for each byte of a few pixels. Loads may run past a row, and so into the slack after the picture.
inline constexpr hn::ScalableTag<int32_t> kSums;
inline constexpr size_t kLanes = hn::MaxLanes(kSums);

HWY_INLINE auto Widened(const uint8_t* bytes) {
  return hn::PromoteTo(kSums, hn::LoadU(hn::Rebind<uint8_t, decltype(kSums)>(), bytes));
}

template <class Tag>
HWY_INLINE void StoreRounded(Tag tag, hn::Vec<Tag> sums, uint8_t* out, size_t count) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const auto rounded = hn::ShiftRight<kWeightBits>(sums + hn::Set(tag, 1 << (kWeightBits - 1)));
  hn::StoreN(hn::DemoteTo(bytes, rounded), bytes, out, count);
}

template <class Tag>
HWY_INLINE void StoreSumOfPixels(Tag tag, hn::Vec<Tag> sums, uint8_t* out) {
  if constexpr (hn::MaxLanes(Tag()) > Picture::kPixelBytes) {
    const hn::Half<Tag> half;
    StoreSumOfPixels(half, hn::LowerHalf(half, sums) + hn::UpperHalf(half, sums), out);
  } else {
    StoreRounded(tag, sums, out, Picture::kPixelBytes);
  }
}

Picture AlongRows(const Picture& picture, size_t rows, std::span<const Blend> blends) {
  std::vector<int32_t> by_byte;
  for (const Blend& blend : blends) {
    for (const int32_t weight : blend.weights) by_byte.insert(by_byte.end(), Picture::kPixelBytes, weight);
    by_byte.resize(hwy::RoundUpTo(by_byte.size(), kLanes));
  }
  Picture made(blends.size(), rows);
  // The weights outgrow the nearest cache, so each load of them serves several rows. The last row may be done twice.
  constexpr size_t kTogether = 4;
  for (size_t top = 0; top < rows; top += kTogether) {
    const uint8_t* from[kTogether];
    uint8_t* to[kTogether];
    for (size_t i = 0; i < kTogether; ++i) {
      const size_t y = std::min(top + i, rows - 1);
      from[i] = picture.Row(y);
      to[i] = made.Row(y);
    }
    const int32_t* weights = by_byte.data();
    for (size_t x = 0; x < blends.size(); ++x) {
      hn::Vec<decltype(kSums)> sums[kTogether];
      for (auto& sum : sums) sum = hn::Zero(kSums);
      const size_t end = (blends[x].first + blends[x].weights.size()) * Picture::kPixelBytes;
      for (size_t at = blends[x].first * Picture::kPixelBytes; at < end; at += kLanes, weights += kLanes) {
        HWY_UNROLL(4)
        for (size_t i = 0; i < kTogether; ++i) sums[i] += Widened(from[i] + at) * hn::LoadU(kSums, weights);
      }
      HWY_UNROLL(4)
      for (size_t i = 0; i < kTogether; ++i) StoreSumOfPixels(kSums, sums[i], to[i] + x * Picture::kPixelBytes);
    }
  }
  return made;
}

void OfRows(std::span<const uint8_t* const> rows, std::span<const int32_t> weights, std::span<uint8_t> out) {
  // A strip at a time, so that its sums stay in registers. The last vector may be done twice.
  constexpr size_t kTogether = 4;
  for (size_t strip = 0; strip < out.size(); strip += kTogether * kLanes) {
    hn::Vec<decltype(kSums)> sums[kTogether];
    size_t at[kTogether];
    for (size_t i = 0; i < kTogether; ++i) {
      sums[i] = hn::Zero(kSums);
      at[i] = std::min(strip + i * kLanes, (out.size() - 1) / kLanes * kLanes);
    }
    for (size_t tap = 0; tap < rows.size(); ++tap) {
      HWY_UNROLL(4)
      for (size_t i = 0; i < kTogether; ++i) sums[i] += Widened(rows[tap] + at[i]) * hn::Set(kSums, weights[tap]);
    }
    for (size_t i = 0; i < kTogether; ++i) StoreRounded(kSums, sums[i], &out[at[i]], out.size() - at[i]);
  }
}

}  // namespace portent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace portent {

HWY_EXPORT(AlongRows);
Picture BlendAlongRows(const Picture& picture, size_t rows, std::span<const Blend> blends) {
  return HWY_DYNAMIC_DISPATCH(AlongRows)(picture, rows, blends);
}

HWY_EXPORT(OfRows);
void BlendRows(std::span<const uint8_t* const> rows, std::span<const int32_t> weights, std::span<uint8_t> out) {
  HWY_DYNAMIC_DISPATCH(OfRows)(rows, weights, out);
}

}  // namespace portent
#endif

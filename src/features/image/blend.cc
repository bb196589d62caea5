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

Picture AlongRows(const Picture& picture, std::span<const Blend> blends, Stretch rows) {
  std::vector<int32_t> by_byte;
  for (const Blend& blend : blends) {
    for (const int32_t weight : blend.weights) by_byte.insert(by_byte.end(), Picture::kPixelBytes, weight);
    by_byte.resize(hwy::RoundUpTo(by_byte.size(), kLanes));
  }
  Picture made(blends.size(), rows.count);
  for (size_t y = 0; y < rows.count; ++y) {
    const uint8_t* row = picture.Row(rows.first + y);
    const int32_t* weights = by_byte.data();
    uint8_t* out = made.Row(y);
    for (const Blend& blend : blends) {
      const uint8_t* bytes = row + blend.first * Picture::kPixelBytes;
      auto sums = hn::Zero(kSums);
      for (size_t at = 0; at < blend.weights.size() * Picture::kPixelBytes; at += kLanes, weights += kLanes) {
        sums += Widened(bytes + at) * hn::LoadU(kSums, weights);
      }
      StoreSumOfPixels(kSums, sums, out);
      out += Picture::kPixelBytes;
    }
  }
  return made;
}

Picture OfRows(const Picture& picture, std::span<const Blend> blends, Stretch columns) {
  Picture made(columns.count, blends.size());
  const size_t size = columns.count * Picture::kPixelBytes;
  std::vector<int32_t> sums;
  for (size_t y = 0; y < blends.size(); ++y) {
    sums.assign(size + kLanes, 0);
    size_t from = blends[y].first;
    for (const int32_t weight : blends[y].weights) {
      const uint8_t* bytes = picture.Row(from++) + columns.first * Picture::kPixelBytes;
      int32_t* so_far = sums.data();
      for (size_t at = 0; at < size; at += kLanes) {
        hn::StoreU(hn::LoadU(kSums, so_far + at) + Widened(bytes + at) * hn::Set(kSums, weight), kSums, so_far + at);
      }
    }
    for (size_t at = 0; at < size; at += kLanes) {
      StoreRounded(kSums, hn::LoadU(kSums, &sums[at]), made.Row(y) + at, size - at);
    }
  }
  return made;
}

}  // namespace portent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace portent {

HWY_EXPORT(AlongRows);
Picture BlendAlongRows(const Picture& picture, std::span<const Blend> blends, Stretch rows) {
  return HWY_DYNAMIC_DISPATCH(AlongRows)(picture, blends, rows);
}

HWY_EXPORT(OfRows);
Picture BlendRows(const Picture& picture, std::span<const Blend> blends, Stretch columns) {
  return HWY_DYNAMIC_DISPATCH(OfRows)(picture, blends, columns);
}

}  // namespace portent
#endif

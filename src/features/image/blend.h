#pragma once

#include <vector>

#include "features/image/picture.h"

namespace portent {

inline constexpr int kWeightBits = 22;

// A new pixel as a weighted sum of neighbours. The weights add up to 1 << kWeightBits.
struct Blend {
  size_t first;
  std::vector<int32_t> weights;
};

struct Stretch {
  size_t first;
  size_t count;
};

// The given rows, each with a pixel for each blend.
Picture BlendAlongRows(const Picture& picture, std::span<const Blend> blends, Stretch rows);

// The given columns, with a row for each blend.
Picture BlendRows(const Picture& picture, std::span<const Blend> blends, Stretch columns);

}  // namespace portent

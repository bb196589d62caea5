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

// The first `rows` rows, each with a pixel for each blend.
Picture BlendAlongRows(const Picture& picture, size_t rows, std::span<const Blend> blends);

// One row, from a row of some picture for each weight.
void BlendRows(std::span<const uint8_t* const> rows, std::span<const int32_t> weights, std::span<uint8_t> out);

}  // namespace portent

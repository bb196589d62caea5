#pragma once

#include <algorithm>

#include "tensor/tensor.h"

namespace portent {

// Sizes the first open axis, if there is one, for `count` values in all. Returns whether they then fill the shape.
inline bool FillOpenAxis(Shape& shape, size_t count) {
  if (const auto open = std::ranges::find(shape, kAnySize); open != shape.end()) {
    *open = 1;
    *open = static_cast<int64_t>(count / std::max<size_t>(1, CountElements(shape).value_or(1)));
  }
  return CountElements(shape) == count;
}

}  // namespace portent

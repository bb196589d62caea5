#pragma once

#include <algorithm>
#include <ranges>

#include "tensor/signature.h"

namespace portent {

inline bool HasOpenRows(const TensorSpec& spec) {
  return !spec.shape || std::ranges::contains(*spec.shape | std::views::drop(1), kAnySize);
}

// How many values a batch may grow to. A larger one is no faster on a CPU, and the model's working memory grows with
// it: linearly for fixed shapes, but often with the square of an axis that is left open, such as a text's length.
inline size_t MostStacked(const Signature& model) {
  return size_t{1} << (std::ranges::any_of(model.inputs, HasOpenRows) ? 14 : 20);
}

}  // namespace portent

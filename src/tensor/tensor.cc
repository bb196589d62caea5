#include "tensor/tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace portent {

std::optional<size_t> CountElements(ShapeView shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return std::nullopt;
  }
  return count;
}

bool IsEmptyYetVast(ShapeView shape) {
  constexpr double kMostEmptyCells = 1 << 20;
  const auto widen = [](double cells, int64_t size) { return cells * static_cast<double>(std::max<int64_t>(size, 1)); };
  return std::ranges::contains(shape, 0) && std::ranges::fold_left(shape, 1.0, widen) > kMostEmptyCells;
}

void Tensor::DropUnshaped() {
  const size_t count = *CountElements(shape);
  dtype == DType::kString ? strings.resize(count) : bytes.DropLast(bytes.size() - count * ElementSize(dtype));
}

size_t CountElements(const Tensors& tensors) {
  size_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.size() + CountElements(tensor.items);
  return count;
}

std::string Describe(ShapeView shape) {
  const auto name = [](int64_t size) { return size == kAnySize ? "?" : std::to_string(size); };
  return fmt::format("[{}]", fmt::join(shape | std::views::transform(name), ", "));
}

}  // namespace portent

#include "tensor/batch.h"

#include <algorithm>
#include <ranges>

namespace portent {

size_t CountElements(const Batches& batches) {
  size_t elements = 0;
  for (const Batch& batch : batches) elements += CountElements(batch.tensors);
  return elements;
}

bool CanStack(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return !x.shape.empty() && !y.shape.empty() && x.dtype == y.dtype && x.form == y.form && x.keys == y.keys &&
           std::ranges::equal(ShapeView(x.shape).subspan(1), ShapeView(y.shape).subspan(1));
  });
}

void Stack(Tensors& rows, const Tensors& more) {
  for (auto&& [tensor, added] : std::views::zip(rows, more)) {
    tensor.shape[0] += added.shape[0];
    tensor.bytes.Append(added.bytes.view());
    tensor.strings.insert(tensor.strings.end(), added.strings.begin(), added.strings.end());
  }
}

bool HasRows(const Tensors& tensors, size_t rows) {
  return std::ranges::all_of(
      tensors, [&](const Tensor& tensor) { return !tensor.shape.empty() && std::cmp_equal(tensor.shape[0], rows); });
}

Tensors SliceRows(const Tensors& tensors, size_t first, size_t count) {
  Tensors slices;
  slices.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const size_t row_bytes = tensor.bytes.size() / tensor.shape[0];
    const size_t row_strings = tensor.strings.size() / tensor.shape[0];
    const auto strings = std::span(tensor.strings).subspan(first * row_strings, count * row_strings);
    slices.push_back({.dtype = tensor.dtype,
                      .shape = tensor.shape,
                      .bytes = Bytes(tensor.bytes.view().substr(first * row_bytes, count * row_bytes)),
                      .strings = {strings.begin(), strings.end()},
                      .form = tensor.form,
                      .keys = tensor.keys});
    slices.back().shape[0] = static_cast<int64_t>(count);
  }
  return slices;
}

}  // namespace portent

#include "features/head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace portent {
namespace {

using Row = std::span<float>;

Tensor AsFloats(const Tensor& tensor) {
  Tensor floats;
  VisitDType(tensor.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, std::string>) {
      for (const T value : tensor.elements<T>()) floats.Append(static_cast<float>(value));
    }
  });
  return floats;
}

void Pool(Head::Pooling pooling, std::span<const float> tokens, Row out) {
  using enum Head::Pooling;
  const size_t count = tokens.size() / out.size();
  std::ranges::copy(pooling == kLast ? tokens.last(out.size()) : tokens.first(out.size()), out.begin());
  if (pooling != kMean && pooling != kMax) return;
  for (size_t token = 1; token < count; ++token) {
    const auto vector = tokens.subspan(token * out.size(), out.size());
    if (pooling == kMean) std::ranges::transform(out, vector, out.begin(), std::plus());
    if (pooling == kMax) std::ranges::transform(out, vector, out.begin(), std::ranges::max);
  }
  for (float& value : out) value /= pooling == kMean ? static_cast<float>(count) : 1;
}

void Divide(Row row, double divisor) {
  for (float& value : row) value = static_cast<float>(value / divisor);
}

void Activate(Head::Activation activation, Row row) {
  if (activation == Head::Activation::kSigmoid) {
    for (float& value : row) value = 1 / (1 + std::exp(-value));
  } else if (activation == Head::Activation::kSoftmax) {
    const float largest = std::ranges::max(row);
    for (float& value : row) value = std::exp(value - largest);
    Divide(row, std::accumulate(row.begin(), row.end(), 0.0));
  }
}

void ToUnitLength(Row row) {
  constexpr double kShortest = 1e-12;
  Divide(row, std::max(kShortest, std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0))));
}

// Padding is only ever on the right.
size_t CountTokens(const Tensor& mask, size_t row) {
  const size_t size = mask.bytes.size() / mask.shape[0];
  return std::ranges::count(mask.bytes.view().substr(row * size, size), 1);
}

}  // namespace

Result<Tensor> Head::Apply(const Tensor& output, size_t rows, const Tensor* mask) const {
  const Shape& shape = output.shape;
  const bool pools = pooling != Pooling::kNone;
  if (shape.empty() || std::cmp_not_equal(shape[0], rows) || output.size() == 0 ||
      (pools && (shape.size() != 3 || (mask != nullptr && shape[1] != mask->shape[1])))) {
    return Fail(Code::kRejected, "its output {} has shape {}, which is not a row for each {}", Quoted(name),
                portent::Describe(shape), pools ? "token" : "instance");
  }
  const size_t stride = output.size() / rows;
  const size_t width = pools ? shape[2] : stride;
  if (!labels.empty() && labels.size() != width) {
    return Fail(Code::kRejected, "it gives {} scores, but has {} labels", width, labels.size());
  }

  const Tensor converted = output.dtype == DType::kFloat32 ? Tensor{} : AsFloats(output);
  const std::span<const float> values = (output.dtype == DType::kFloat32 ? output : converted).elements<float>();
  Tensor made{.shape = {shape[0], static_cast<int64_t>(width)}, .keys = output.keys};
  for (size_t row = 0; row < rows; ++row) {
    const Row out(reinterpret_cast<float*>(made.bytes.Reserve(width * sizeof(float))), width);
    made.bytes.Commit(out.size_bytes());
    const size_t size = pools && mask != nullptr ? std::max<size_t>(1, CountTokens(*mask, row)) * width : stride;
    Pool(pooling, values.subspan(row * stride, size), out);
    Activate(activation, out);
    if (normalizes) ToUnitLength(out);
    if (std::ranges::any_of(out, [](float value) { return std::isnan(value); })) {
      return Fail(Code::kRejected, "its output {} holds NaN", Quoted(name));
    }
  }
  return made;
}

}  // namespace portent

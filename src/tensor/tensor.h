#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "tensor/dtype.h"

namespace portent {

using Shape = boost::container::small_vector<int64_t, 6>;
using ShapeView = std::span<const int64_t>;

// An axis whose size the model leaves open.
inline constexpr int64_t kAnySize = -1;

// Empty if an axis is negative or the product overflows.
std::optional<size_t> CountElements(ShapeView shape);

// With one axis of zero, the others cost a sender nothing, but a model may still loop over them.
bool IsEmptyYetVast(ShapeView shape);

// As in "[?, 3, 224, 224]".
std::string Describe(ShapeView shape);

// Beside plain tensors, ONNX graphs take and return maps, lists and nothing at all.
enum class Form : uint8_t {
  kDense,
  kKeyed,     // A map, or a map for each row (scikit-learn's ZipMap): `keys` names the positions of the last axis.
  kSequence,  // Only `items` is filled.
  kAbsent,    // An optional value that isn't there.
};

struct Tensor {
  DType dtype = DType::kFloat32;
  Shape shape;
  Bytes bytes;                       // Row-major elements, unless they are strings.
  std::vector<std::string> strings;  // Row-major elements, if they are.
  Form form = Form::kDense;
  std::vector<std::string> keys;
  std::vector<Tensor> items;

  bool operator==(const Tensor&) const = default;

  [[nodiscard]] size_t size() const {
    return dtype == DType::kString ? strings.size() : bytes.size() / ElementSize(dtype);
  }

  template <class T>
  [[nodiscard]] std::span<const T> elements() const {
    if constexpr (std::is_same_v<T, std::string>) {
      return strings;
    } else {
      return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
    }
  }

  // Drops the elements that were appended beyond those of the shape.
  void DropUnshaped();

  template <class T>
  void Append(T element) {
    if constexpr (std::is_same_v<T, std::string>) {
      strings.push_back(std::move(element));
    } else {
      bytes.AppendValue(element);
    }
  }
};

// One for each input or output of a model, in the graph's order.
using Tensors = std::vector<Tensor>;

size_t CountElements(const Tensors& tensors);

}  // namespace portent

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace portent {

// One input or output of a model.
struct TensorSpec {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;  // Empty if the graph doesn't even give the rank. Of each item, for a sequence.
  Form form = Form::kDense;
  DType key_type = DType::kString;  // For kKeyed.
  bool optional = false;
  bool has_batch_axis = false;  // The first axis has an entry for each instance.

  // Whether a tensor may have the shape `actual`, leaving out the first `skipped` axes of the spec.
  [[nodiscard]] bool Admits(ShapeView actual, size_t skipped = 0) const;
};

struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // Every input and output has a batch axis of any size, so several instances can go through in one run.
  bool stacks = false;
  // The graph's operators prove that no row's values reach another row's answer.
  bool independent_rows = false;

  [[nodiscard]] std::optional<size_t> FindInput(std::string_view name) const;
  [[nodiscard]] std::string InputNames() const;  // For messages.
};

// As in "float32[?, 4]".
std::string Describe(const TensorSpec& spec);

}  // namespace portent

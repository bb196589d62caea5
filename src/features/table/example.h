#pragma once

#include "tensor/json_document.h"
#include "tensor/signature.h"

// TensorFlow's tf.Example.
namespace portent {

struct Feature {
  std::string name;
  Tensor values;  // Strings, float32 or int64, with no shape.

  [[nodiscard]] std::string Text(size_t index) const;
};

// The features that have a kind. Empty if the bytes are not a tf.Example.
std::optional<std::vector<Feature>> ParseExample(std::string_view serialized);

// As one instance of the input, with its batch axis if it has one.
Result<Tensor> ToInput(Feature feature, const TensorSpec& spec, const Place& place);

}  // namespace portent

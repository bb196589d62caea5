#pragma once

#include <core/session/onnxruntime_cxx_api.h>

#include "base/error.h"
#include "tensor/signature.h"

// Between our tensors and ONNX Runtime's values. Each function may throw Ort::Exception.
namespace portent {

// What a graph declares of an input or output, with the names that it gives to open axes.
struct DeclaredValue {
  TensorSpec spec;
  std::vector<std::string> axis_names;
};

Result<DeclaredValue> Declare(std::string name, const Ort::ConstTypeInfo& type);

// The value may refer to the tensor's memory.
Result<Ort::Value> ToOrt(const Tensor& tensor, const TensorSpec& spec);

Tensor FromOrt(const Ort::Value& value, const TensorSpec& spec);

}  // namespace portent

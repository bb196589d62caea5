#pragma once

#include <string_view>

#include "base/error.h"
#include "tensor/tensor.h"

namespace portent {

namespace onnx {
class Tensor;
}

// Reads an ONNX TensorProto, with its values in raw_data or in the field for their type.
// An error's message continues a sentence about the tensor.
Result<Tensor> FromProto(const onnx::Tensor& proto);
Result<Tensor> ParseTensorProto(std::string_view serialized);

// Takes little-endian, row-major memory as a flat tensor, if it holds whole, valid elements. Errors are as above.
Result<Tensor> FromRawBytes(DType dtype, Bytes bytes);

// Protobuf has only wide fields for narrow numbers. Errors are as above.
template <class T, class Field>
Result<void> AppendNarrowed(const Field& field, Tensor& tensor) {
  for (const auto value : field) {
    if (!std::in_range<T>(value)) return Fail(Code::kRejected, "holds {}, which is no {}", value, tensor.dtype);
    tensor.Append(static_cast<T>(value));
  }
  return {};
}

}  // namespace portent

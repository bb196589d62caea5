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

}  // namespace portent

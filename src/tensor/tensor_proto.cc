#include "tensor/tensor_proto.h"

#include <onnx_fields.pb.h>

#include <algorithm>

namespace portent {
namespace {

// ONNX keeps 16-bit floats as their bits.
template <class T>
Result<void> AppendTypedField(const onnx::Tensor& proto, Tensor& tensor) {
  if constexpr (std::is_same_v<T, float>) {
    for (const float value : proto.float_data()) tensor.Append(value);
  } else if constexpr (std::is_same_v<T, double>) {
    for (const double value : proto.double_data()) tensor.Append(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    tensor.strings.assign(proto.string_data().begin(), proto.string_data().end());
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return AppendNarrowed<T>(proto.int64_data(), tensor);
  } else if constexpr (std::is_same_v<T, uint32_t> || std::is_same_v<T, uint64_t>) {
    return AppendNarrowed<T>(proto.uint64_data(), tensor);
  } else if constexpr (std::is_same_v<T, bool>) {
    return AppendNarrowed<uint8_t>(proto.int32_data(), tensor);
  } else if constexpr (std::is_integral_v<T>) {
    return AppendNarrowed<T>(proto.int32_data(), tensor);
  } else {
    return AppendNarrowed<uint16_t>(proto.int32_data(), tensor);
  }
  return {};
}

}  // namespace

Result<Tensor> FromRawBytes(DType dtype, Bytes bytes) {
  if (dtype == DType::kString) return Fail(Code::kRejected, "holds strings, which have no raw form; send them as JSON");
  if (bytes.size() % ElementSize(dtype) != 0) {
    return Fail(Code::kRejected, "has {} bytes, which is not a whole number of {}-byte {} values", bytes.size(),
                ElementSize(dtype), dtype);
  }
  if (dtype == DType::kBool) {
    const size_t stray = bytes.view().find_first_not_of(std::string_view("\0\1", 2));
    if (stray != std::string_view::npos) return Fail(Code::kRejected, "is bool, but byte {} is neither 0 nor 1", stray);
  }
  Tensor tensor{.dtype = dtype, .bytes = std::move(bytes)};
  tensor.shape = {static_cast<int64_t>(tensor.size())};
  return tensor;
}

Result<Tensor> FromProto(const onnx::Tensor& proto) {
  const auto dtype = DTypeFromOnnx(proto.data_type());
  if (!dtype) return Fail(Code::kRejected, "has the unsupported data_type {}", proto.data_type());
  if (proto.data_location() != 0) return Fail(Code::kRejected, "refers to external data; put its values in raw_data");

  Tensor tensor{.dtype = *dtype, .bytes = Bytes(proto.raw_data())};
  PORTENT_TRY(VisitDType(*dtype, [&]<class T>(std::type_identity<T>) { return AppendTypedField<T>(proto, tensor); }));
  if (!tensor.bytes.empty()) tensor = PORTENT_TRY(FromRawBytes(*dtype, std::move(tensor.bytes)));

  tensor.shape.assign(proto.dims().begin(), proto.dims().end());
  if (CountElements(tensor.shape) != tensor.size()) {
    return Fail(Code::kRejected, "has {} values, which do not fill its dims {}", tensor.size(), Describe(tensor.shape));
  }
  if (IsEmptyYetVast(tensor.shape)) {
    return Fail(Code::kRejected, "is empty, yet has the vast dims {}", Describe(tensor.shape));
  }
  return tensor;
}

Result<Tensor> ParseTensorProto(std::string_view serialized) {
  constexpr int kMostDims = 64;
  onnx::Tensor proto;
  if (!proto.ParseFromString(serialized) || !proto.has_data_type() || proto.dims_size() > kMostDims) {
    return Fail(Code::kRejected, "is not a serialized ONNX TensorProto");
  }
  return FromProto(proto);
}

}  // namespace portent

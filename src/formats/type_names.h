#pragma once

#include "tensor/dtype.h"

namespace portent {

// What other servers call a type.
struct TypeNames {
  std::string_view open_inference;
  std::string_view tensorflow;
};

constexpr TypeNames NamesOf(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32:  return {"FP32", "DT_FLOAT"};
    case DType::kUint8:    return {"UINT8", "DT_UINT8"};
    case DType::kInt8:     return {"INT8", "DT_INT8"};
    case DType::kUint16:   return {"UINT16", "DT_UINT16"};
    case DType::kInt16:    return {"INT16", "DT_INT16"};
    case DType::kInt32:    return {"INT32", "DT_INT32"};
    case DType::kInt64:    return {"INT64", "DT_INT64"};
    case DType::kString:   return {"BYTES", "DT_STRING"};
    case DType::kBool:     return {"BOOL", "DT_BOOL"};
    case DType::kFloat16:  return {"FP16", "DT_HALF"};
    case DType::kFloat64:  return {"FP64", "DT_DOUBLE"};
    case DType::kUint32:   return {"UINT32", "DT_UINT32"};
    case DType::kUint64:   return {"UINT64", "DT_UINT64"};
    case DType::kBfloat16: return {"BF16", "DT_BFLOAT16"};
  }
  // clang-format on
  std::unreachable();
}

}  // namespace portent

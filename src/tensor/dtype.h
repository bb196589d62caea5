#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace portent {

// The numbers are ONNX's, which the edge format uses too.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
};

using Float16 = _Float16;
using Bfloat16 = __bf16;

// Calls `visit(std::type_identity<T>{})` with the C++ type of an element.
template <class Visit>
decltype(auto) VisitDType(DType dtype, Visit&& visit) {
  using std::type_identity;
  // clang-format off
  switch (dtype) {
    case DType::kFloat32:  return visit(type_identity<float>{});
    case DType::kUint8:    return visit(type_identity<uint8_t>{});
    case DType::kInt8:     return visit(type_identity<int8_t>{});
    case DType::kUint16:   return visit(type_identity<uint16_t>{});
    case DType::kInt16:    return visit(type_identity<int16_t>{});
    case DType::kInt32:    return visit(type_identity<int32_t>{});
    case DType::kInt64:    return visit(type_identity<int64_t>{});
    case DType::kString:   return visit(type_identity<std::string>{});
    case DType::kBool:     return visit(type_identity<bool>{});
    case DType::kFloat16:  return visit(type_identity<Float16>{});
    case DType::kFloat64:  return visit(type_identity<double>{});
    case DType::kUint32:   return visit(type_identity<uint32_t>{});
    case DType::kUint64:   return visit(type_identity<uint64_t>{});
    case DType::kBfloat16: return visit(type_identity<Bfloat16>{});
  }
  // clang-format on
  std::unreachable();
}

// Empty for the ONNX types that no wire format can carry: complex, 8-bit floats and 4-bit numbers.
inline std::optional<DType> DTypeFromOnnx(int code) {
  if ((code >= 1 && code <= 13) || code == 16) return static_cast<DType>(code);
  return std::nullopt;
}

inline std::string_view format_as(DType dtype) {  // NOLINT(readability-identifier-naming): fmt's hook.
  constexpr std::string_view kNames[] = {"",       "float32", "uint8",  "int8", "uint16",  "int16",
                                         "int32",  "int64",   "string", "bool", "float16", "float64",
                                         "uint32", "uint64",  "",       "",     "bfloat16"};
  return kNames[std::to_underlying(dtype)];
}

inline size_t ElementSize(DType dtype) {
  return VisitDType(dtype, []<class T>(std::type_identity<T>) { return sizeof(T); });
}

}  // namespace portent

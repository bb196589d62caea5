#include "predict/onnx_values.h"

#include "base/numbers.h"
#include "base/text.h"

namespace portent {
namespace {

Result<DType> ElementType(ONNXTensorElementDataType type, const TensorSpec& spec) {
  if (const auto dtype = DTypeFromOnnx(type)) return *dtype;
  return Fail(Code::kInvalid, "{} has ONNX element type {}, which no wire format carries; add a Cast to the graph",
              Quoted(spec.name), static_cast<int>(type));
}

Result<void> Declare(const Ort::ConstTypeInfo& type, DeclaredValue& value) {
  TensorSpec& spec = value.spec;
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR: {
      const auto tensor = type.GetTensorTypeAndShapeInfo();
      spec.dtype = PORTENT_TRY(ElementType(tensor.GetElementType(), spec));
      if (!tensor.HasShape() || spec.form == Form::kKeyed) return {};
      const std::vector<int64_t> shape = tensor.GetShape();
      spec.shape.emplace(shape.begin(), shape.end());
      for (const char* name : tensor.GetSymbolicDimensions()) value.axis_names.emplace_back(name ? name : "");
      return {};
    }
    case ONNX_TYPE_OPTIONAL:
      spec.optional = true;
      return Declare(type.GetOptionalTypeInfo().GetOptionalElementType().GetConst(), value);
    case ONNX_TYPE_SEQUENCE:
      spec.form = Form::kSequence;
      return Declare(type.GetSequenceTypeInfo().GetSequenceElementType().GetConst(), value);
    case ONNX_TYPE_MAP:
      // A sequence of maps has a map for each row.
      spec.has_batch_axis = spec.form == Form::kSequence;
      spec.form = Form::kKeyed;
      spec.key_type = PORTENT_TRY(ElementType(type.GetMapTypeInfo().GetMapKeyType(), spec));
      return Declare(type.GetMapTypeInfo().GetMapValueType().GetConst(), value);
    default:
      return Fail(Code::kInvalid, "{} is sparse or opaque, which no wire format carries", Quoted(spec.name));
  }
}

Ort::Value DenseToOrt(const Tensor& tensor) {
  static const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype);
  if (tensor.dtype != DType::kString && !tensor.bytes.empty()) {
    return Ort::Value::CreateTensor(memory, const_cast<char*>(tensor.bytes.data()), tensor.bytes.size(),
                                    tensor.shape.data(), tensor.shape.size(), type);
  }
  auto value =
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.shape.data(), tensor.shape.size(), type);
  for (size_t i = 0; i < tensor.strings.size(); ++i) {
    // Unlike FillStringTensor, this keeps what follows a zero byte.
    std::ranges::copy(tensor.strings[i], value.GetResizedStringTensorElementBuffer(i, tensor.strings[i].size()));
  }
  return value;
}

Result<Ort::Value> MapToOrt(const Tensor& tensor, const TensorSpec& spec) {
  Tensor keys{.dtype = spec.key_type, .shape = tensor.shape};
  for (const std::string& key : tensor.keys) {
    if (spec.key_type == DType::kString) {
      keys.Append(key);
      continue;
    }
    const int64_t number = ParseNumber<int64_t>(key).value_or(0);
    if (std::to_string(number) != key) {
      return Fail(Code::kRejected, "input {} has the key {}, but its keys are integers", Quoted(spec.name),
                  Quoted(key));
    }
    keys.Append(number);
  }
  return Ort::Value::CreateMap(DenseToOrt(keys), DenseToOrt(tensor));
}

Tensor DenseFromOrt(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const std::vector<int64_t> shape = info.GetShape();
  Tensor tensor{.dtype = static_cast<DType>(info.GetElementType()), .shape = Shape(shape.begin(), shape.end())};
  const size_t count = info.GetElementCount();
  if (tensor.dtype == DType::kString) {
    for (size_t i = 0; i < count; ++i) tensor.Append(value.GetStringTensorElement(i));
  } else {
    tensor.bytes.Append({static_cast<const char*>(value.GetTensorRawData()), count * ElementSize(tensor.dtype)});
  }
  return tensor;
}

Ort::Value Part(const Ort::Value& value, size_t index) {
  return value.GetValue(static_cast<int>(index), Ort::AllocatorWithDefaultOptions());
}

std::vector<std::string> MapKeys(const Ort::Value& map) {
  Tensor keys = DenseFromOrt(Part(map, 0));
  for (const int64_t key : keys.elements<int64_t>()) keys.strings.push_back(std::to_string(key));
  return std::move(keys.strings);
}

// Only ZipMap makes a sequence of maps, and it gives them all the same keys.
Tensor MapsFromOrt(const Ort::Value& maps, const TensorSpec& spec) {
  const size_t rows = maps.GetCount();
  Tensor table{.dtype = spec.dtype, .form = Form::kKeyed};
  for (size_t row = 0; row < rows; ++row) {
    const Ort::Value map = Part(maps, row);
    if (row == 0) table.keys = MapKeys(map);
    table.bytes.Append(DenseFromOrt(Part(map, 1)).bytes.view());
  }
  table.shape = {static_cast<int64_t>(rows), std::ssize(table.keys)};
  return table;
}

}  // namespace

Result<DeclaredValue> Declare(std::string name, const Ort::ConstTypeInfo& type) {
  DeclaredValue value{.spec = {.name = std::move(name)}};
  PORTENT_TRY(Declare(type, value));
  return value;
}

Result<Ort::Value> ToOrt(const Tensor& tensor, const TensorSpec& spec) {
  if (tensor.form == Form::kKeyed) return MapToOrt(tensor, spec);
  if (tensor.form == Form::kDense) return DenseToOrt(tensor);
  std::vector<Ort::Value> items;
  items.reserve(tensor.items.size());
  for (const Tensor& item : tensor.items) items.push_back(DenseToOrt(item));
  return Ort::Value::CreateSequence(items);
}

Tensor FromOrt(const Ort::Value& value, const TensorSpec& spec) {
  if (spec.optional && (value == nullptr || !value.HasValue())) return {.dtype = spec.dtype, .form = Form::kAbsent};
  if (spec.form == Form::kDense) return DenseFromOrt(value);
  if (spec.form == Form::kKeyed && spec.has_batch_axis) return MapsFromOrt(value, spec);
  if (spec.form == Form::kKeyed) {
    Tensor map = DenseFromOrt(Part(value, 1));
    map.form = Form::kKeyed;
    map.keys = MapKeys(value);
    return map;
  }
  Tensor sequence{.dtype = spec.dtype, .form = Form::kSequence};
  for (size_t i = 0; i < value.GetCount(); ++i) sequence.items.push_back(DenseFromOrt(Part(value, i)));
  return sequence;
}

}  // namespace portent

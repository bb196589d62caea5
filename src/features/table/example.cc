#include "features/table/example.h"

#include <example.pb.h>

#include <algorithm>

#include "base/text.h"
#include "features/table/table.h"
#include "tensor/open_axis.h"

namespace portent {

std::string Feature::Text(size_t index) const {
  if (values.dtype == DType::kString) return values.strings[index];
  if (values.dtype == DType::kInt64) return fmt::to_string(values.elements<int64_t>()[index]);
  return fmt::to_string(double{values.elements<float>()[index]});
}

std::optional<std::vector<Feature>> ParseExample(std::string_view serialized) {
  google::protobuf::Arena arena;
  tf::Example& example = *google::protobuf::Arena::Create<tf::Example>(&arena);
  if (!example.ParseFromString(serialized) || !example.unknown_fields().empty()) return std::nullopt;
  std::vector<Feature> features;
  features.reserve(example.features().entry_size());
  for (const tf::NamedFeature& entry : example.features().entry()) {
    const tf::Feature& feature = entry.feature();
    if (feature.kind_case() == tf::Feature::KIND_NOT_SET) continue;
    Tensor& values = features.emplace_back(entry.name()).values;
    values.dtype = feature.has_bytes_list()   ? DType::kString
                   : feature.has_int64_list() ? DType::kInt64
                                              : DType::kFloat32;
    for (const std::string& value : feature.bytes_list().value()) values.Append(value);
    for (const float value : feature.float_list().value()) values.Append(value);
    for (const int64_t value : feature.int64_list().value()) values.Append(value);
  }
  return features;
}

Result<Tensor> ToInput(Feature feature, const TensorSpec& spec, const Place& place) {
  const size_t count = feature.values.size();
  Shape shape = spec.shape.value_or(Shape{1, kAnySize});
  if (spec.has_batch_axis) shape[0] = 1;
  if (spec.form != Form::kDense || !FillOpenAxis(shape, count)) {
    return place.Reject("has {} values, which do not fill {}", count, Describe(spec));
  }
  if (feature.values.dtype == spec.dtype) {
    feature.values.shape = shape;
    return std::move(feature.values);
  }
  Tensor converted{.dtype = spec.dtype, .shape = shape};
  const Cell::Kind kind = feature.values.dtype == DType::kString ? Cell::Kind::kString : Cell::Kind::kNumber;
  for (size_t i = 0; i < feature.values.size(); ++i) {
    PORTENT_TRY(place.Blame(AppendCell({kind, feature.Text(i)}, TypeOf(spec.dtype), converted)));
  }
  return converted;
}

}  // namespace portent

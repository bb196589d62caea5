#include "formats/example_request.h"

#include "base/json_file.h"

namespace portent {
namespace {

constexpr size_t kMostValues = 256;

// Empty lists stand in for what there is no room for.
Json Filled(const Json& value, ShapeView shape, size_t& values) {
  if (shape.empty()) {
    ++values;
    return value;
  }
  Json list = Json::array();
  for (int64_t i = 0; i < std::abs(shape[0]) && values <= kMostValues; ++i) {
    list.push_back(Filled(value, shape.subspan(1), values));
    if (list.back().empty()) ++values;
  }
  return list;
}

Json Scalar(bool is_string, bool is_boolean) { return is_string ? Json("text") : is_boolean ? Json(true) : Json(1); }

Json ExampleTensor(const TensorSpec& spec, size_t& values) {
  const Json scalar = Scalar(spec.dtype == DType::kString, spec.dtype == DType::kBool);
  if (spec.form == Form::kKeyed) return {{spec.key_type == DType::kString ? "name" : "1", scalar}};
  const Shape shape = spec.shape.value_or({kAnySize});
  const Json tensor = Filled(scalar, ShapeView(shape).subspan(spec.has_batch_axis ? 1 : 0), values);
  return spec.form == Form::kSequence ? Json::array({tensor}) : tensor;
}

Json ExampleInstance(const Pipeline& model, size_t& values) {
  if (model.text) return "What a lovely day.";
  Json instance = Json::object();
  if (model.table && model.table->declared) {
    for (const Column& column : model.table->columns) {
      const Json scalar = Scalar(column.type == Column::Type::kString, column.type == Column::Type::kBoolean);
      const Shape shape(column.size == 1 ? 0 : 1, static_cast<int64_t>(column.size));
      if (column.input) instance[column.name] = Filled(scalar, shape, values);
    }
    return instance;
  }
  for (const TensorSpec& spec : model.graph.inputs) {
    const bool is_image = model.image && model.image->spec.name == spec.name;
    Json value = is_image ? Json{{"b64", "BASE64"}} : ExampleTensor(spec, values);
    instance[spec.name] = model.table && value.size() == 1 ? Json(value.front()) : std::move(value);
  }
  return instance.size() == 1 ? instance.front() : instance;
}

}  // namespace

std::optional<std::string> ExampleRequest(const Pipeline& model) {
  size_t values = 0;
  const Json body = {{"instances", Json::array({ExampleInstance(model, values)})}};
  return values <= kMostValues ? std::optional(Dump(body)) : std::nullopt;
}

std::string ExampleChatRequest(std::string_view model) {
  return Dump({{"model", model}, {"max_tokens", 60}, {"messages", {{{"role", "user"}, {"content", "Hello."}}}}});
}

}  // namespace portent

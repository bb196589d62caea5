#include "formats/named_inputs.h"

#include <algorithm>

namespace portent {

Result<void> CheckNoneMissing(const Tensors& inputs, const Signature& model, const Place& place) {
  for (const auto& [tensor, spec] : std::views::zip(inputs, model.inputs)) {
    if (tensor.form == Form::kAbsent && !spec.optional) {
      return place.Reject("lacks the input {}, {}", Quoted(spec.name), Describe(spec));
    }
  }
  return {};
}

std::unexpected<Error> RejectUnknownInput(std::string_view name, const Signature& model, const Place& place) {
  return place.Reject("names the unknown input {}; the inputs are {}", Quoted(name), model.InputNames());
}

bool IsBareValue(json::object& object, const TensorSpec& spec) {
  if (spec.form != Form::kKeyed && spec.dtype != DType::kString) return false;
  bool bare = spec.form == Form::kKeyed;
  for (json::field field : object) {
    const std::string_view key = field.escaped_key();
    if (spec.form == Form::kKeyed) {
      bare = key != spec.name || !IsObject(field.value());
    } else {
      bare = key != spec.name && (key == "b" || key == "b64");
    }
    break;
  }
  object.reset().value();
  return bare;
}

Result<Batches> WholeTensors(Tensors inputs, const Signature& model) {
  const auto is_empty = [](const Tensor& tensor) { return tensor.form == Form::kDense && tensor.size() == 0; };
  if (!inputs.empty() && std::ranges::all_of(inputs, is_empty)) {
    return Fail(Code::kRejected, "the input is empty; send at least one value");
  }
  Batches batches(1);
  if (model.independent_rows && HasRows(inputs, inputs[0].shape[0])) batches[0].rows = inputs[0].shape[0];
  batches[0].tensors = std::move(inputs);
  batches[0].whole = true;
  return batches;
}

Bytes RoomFor(size_t elements) {
  constexpr size_t kTypicalNumberSize = 12;
  Bytes out;
  out.Reserve(512 + kTypicalNumberSize * elements);
  return out;
}

}  // namespace portent

#pragma once

#include "base/text.h"
#include "tensor/json_document.h"
#include "tensor/signature.h"

namespace portent {

// Reads an object that has a field for each of the model's inputs, in any order.
// `read(value, spec, place)` returns the Result<Tensor> for one field.
template <class Read>
Result<Tensors> ReadNamedInputs(json::object object, const Signature& model, const Place& place, Read read) {
  Tensors inputs(model.inputs.size(), Tensor{.form = Form::kAbsent});
  for (json::field field : object) {
    const std::string_view name = field.unescaped_key();
    const auto index = model.FindInput(name);
    if (!index) return place.Reject("names the unknown input {}; the inputs are {}", Quoted(name), model.InputNames());
    if (inputs[*index].form != Form::kAbsent) return place[name].Reject("is given twice");
    inputs[*index] = PORTENT_TRY(read(field.value(), model.inputs[*index], place[name]));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = model.inputs[i];
    if (inputs[i].form == Form::kAbsent && !spec.optional) {
      return place.Reject("lacks the input {}, {}", Quoted(spec.name), Describe(spec));
    }
  }
  return inputs;
}

}  // namespace portent

#pragma once

#include <ranges>

#include "base/text.h"
#include "tensor/batch.h"
#include "tensor/json_document.h"
#include "tensor/json_writer.h"
#include "tensor/signature.h"

// What the JSON formats have in common: inputs by name on the way in, and outputs by name on the way out.
namespace portent {

// Fails if an input that the model needs is still absent.
Result<void> CheckNoneMissing(const Tensors& inputs, const Signature& model, const Place& place);

// For a model with one input, an object may be that input's own value: a map, or bytes as base64.
bool IsBareValue(json::object& object, const TensorSpec& spec);

std::unexpected<Error> RejectUnknownInput(std::string_view name, const Signature& model, const Place& place);

// Reads an object that has a field for each of the model's inputs, in any order. `read(value, spec, place)` returns the
// Result<Tensor> for one field. For any other, `other(name, value)` fails, or gives the input that it stands for, or
// reads it and gives none.
template <class Read, class Other>
Result<Tensors> ReadNamedInputs(json::object object, const Signature& model, const Place& place, Read read,
                                Other other) {
  Tensors inputs(model.inputs.size(), Tensor{.form = Form::kAbsent});
  for (json::field field : object) {
    const std::string_view name = field.unescaped_key();
    std::optional<size_t> index = model.FindInput(name);
    if (!index) index = PORTENT_TRY(other(name, field.value()));
    if (!index) continue;
    if (inputs[*index].form != Form::kAbsent) return place[name].Reject("is given twice");
    inputs[*index] = PORTENT_TRY(read(field.value(), model.inputs[*index], place[name]));
  }
  PORTENT_TRY(CheckNoneMissing(inputs, model, place));
  return inputs;
}

// The same, but a model's only input may also be given bare.
template <class Read, class Other>
Result<Tensors> ReadInputs(json::value value, const Signature& model, const Place& place, Read read, Other other) {
  const bool has_one = model.inputs.size() == 1;
  if (IsObject(value)) {
    json::object object = value.get_object();
    if (!has_one || !IsBareValue(object, model.inputs[0])) {
      return ReadNamedInputs(object, model, place, read, other);
    }
  } else if (!has_one) {
    return place.Expected(fmt::format("an object with the inputs {}", model.InputNames()), value);
  }
  Tensors inputs;
  inputs.push_back(PORTENT_TRY(read(value, model.inputs[0], place)));
  return inputs;
}

// A request that gives whole tensors, batch axis and all. If rows are independent, it may share a run.
Result<Batches> WholeTensors(Tensors inputs, const Signature& model);

// An empty reply with room for so many numbers.
Bytes RoomFor(size_t elements);

// Writes a lone output bare, or else each as a field followed by a comma. `write(tensor, spec, binary)` writes a value.
template <class Write>
void WriteOutputs(const Tensors& outputs, const Signature& model, bool named, std::string_view binary_key, Bytes& out,
                  Write write) {
  for (const auto& [tensor, spec] : std::views::zip(outputs, model.outputs)) {
    if (named) WriteKey(spec.name, out);
    write(tensor, spec, BinaryStrings{binary_key, spec.name.ends_with("_bytes")});
    if (named) out.Append(',');
  }
}

}  // namespace portent

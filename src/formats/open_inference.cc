#include "formats/open_inference.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "formats/named_inputs.h"
#include "formats/type_names.h"
#include "tensor/tensor_proto.h"

namespace portent {
namespace {

constexpr std::string_view kPlatform = "onnxruntime_onnx";

Result<Tensor> SplitStrings(std::string_view bytes, size_t most) {
  Tensor tensor{.dtype = DType::kString};
  while (!bytes.empty() && tensor.strings.size() <= most) {
    uint32_t length = 0;
    const size_t read = bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
    if (read < sizeof length || length > bytes.size() - read) {
      return Fail(Code::kRejected, "ends in the middle of element {}; each is a 4-byte length and then that many bytes",
                  tensor.strings.size());
    }
    tensor.strings.emplace_back(bytes.substr(read, length));
    bytes.remove_prefix(read + length);
  }
  return tensor;
}

std::vector<int64_t> DeclaredShape(const TensorSpec& spec) {
  if (spec.form == Form::kKeyed) return std::vector<int64_t>(spec.has_batch_axis ? 2 : 1, kAnySize);
  return spec.shape ? std::vector(spec.shape->begin(), spec.shape->end()) : std::vector{kAnySize};
}

Json DescribeEach(const std::vector<TensorSpec>& specs, Json (*describe)(const TensorSpec&)) {
  return specs | std::views::transform(describe) | std::ranges::to<Json::array_t>();
}

}  // namespace

InferInputs::InferInputs(const Signature& model, const Limits& limits)
    : model_(model), limits_(limits), inputs_(model.inputs.size(), Tensor{.form = Form::kAbsent}) {}

Result<const TensorSpec*> InferInputs::Declare(std::string_view name, std::string_view datatype, ShapeView shape,
                                               const Place& place) {
  const auto index = model_.FindInput(name);
  if (!index) return RejectUnknownInput(name, model_, place);
  const TensorSpec& spec = model_.inputs[*index];
  if (inputs_[*index].form != Form::kAbsent) return place.Reject("gives the input {} a second time", Quoted(name));
  if (spec.form != Form::kDense) {
    return place.Reject("is a {}, which this protocol cannot carry; use :predict", Describe(spec));
  }
  if (const std::string_view wanted = NamesOf(spec.dtype).open_inference; datatype != wanted) {
    return place.Reject("has the datatype {}, but input {} is {}", Quoted(datatype), Quoted(name), wanted);
  }
  if (shape.size() > limits_.max_nesting) return place.Reject("has more than {} axes", limits_.max_nesting);
  if (!CountElements(shape) || IsEmptyYetVast(shape)) {
    return place.Reject("has the impossible shape [{}]", fmt::join(shape, ", "));
  }
  if (!spec.Admits(shape)) {
    return place.Reject("has shape {}, but input {} is {}", Describe(shape), Quoted(name), Describe(spec));
  }
  if (const size_t most = spec.dtype == DType::kString ? limits_.max_strings : limits_.max_elements;
      CountElements(shape) > most) {
    return Fail(Code::kTooLarge, "{} is past the limit of {} values in a tensor", place.Spell(), most);
  }
  declared_ = &inputs_[*index];
  declared_->form = Form::kDense;
  declared_->dtype = spec.dtype;
  declared_->shape.assign(shape.begin(), shape.end());
  return &spec;
}

Result<void> InferInputs::Fill(Tensor values, const Place& place) {
  const bool nested_otherwise = values.shape.size() > 1 && values.shape != declared_->shape;
  if (nested_otherwise || values.form != Form::kDense || CountElements(declared_->shape) != values.size()) {
    return place.Reject(
        "has {}, which is not its shape {}",
        nested_otherwise ? "lists nested as " + Describe(values.shape) : fmt::format("{} values", values.size()),
        Describe(declared_->shape));
  }
  declared_->bytes = std::move(values.bytes);
  declared_->strings = std::move(values.strings);
  return {};
}

Result<void> InferInputs::FillFromBinary(std::string_view bytes, const Place& place) {
  return Fill(
      PORTENT_TRY(place.Blame(declared_->dtype == DType::kString ? SplitStrings(bytes, *CountElements(declared_->shape))
                                                                 : FromRawBytes(declared_->dtype, Bytes(bytes)))),
      place);
}

Result<Batches> InferInputs::Finish() && {
  PORTENT_TRY(CheckNoneMissing(inputs_, model_, Place("the request")));
  return WholeTensors(std::move(inputs_), model_);
}

Result<void> InferOutputs::Add(std::string_view name, std::optional<bool> binary, const Signature& model,
                               const Place& place) {
  const auto spec = std::ranges::find(model.outputs, name, &TensorSpec::name);
  if (spec == model.outputs.end()) {
    return place.Reject("names the unknown output {}; the outputs are {:?}", Quoted(name),
                        fmt::join(model.outputs | std::views::transform(&TensorSpec::name), ", "));
  }
  const size_t index = spec - model.outputs.begin();
  if (std::ranges::contains(wanted_, index, &Wanted::index)) {
    return place.Reject("asks for {} a second time", Quoted(name));
  }
  wanted_.push_back({index, binary});
  return {};
}

Result<void> InferOutputs::Finish(const Signature& model) {
  if (wanted_.empty()) {
    for (size_t index = 0; index < model.outputs.size(); ++index) wanted_.push_back({index});
  }
  for (const Wanted& wanted : wanted_) {
    if (const TensorSpec& spec = model.outputs[wanted.index]; spec.form == Form::kSequence) {
      return Fail(Code::kRejected,
                  "output {} is a {}, which this protocol cannot carry; ask for others, or use :predict",
                  Quoted(spec.name), Describe(spec));
    }
  }
  return {};
}

Result<void> CheckInferParameter(std::string_view name) {
  if (name != "classification" && name != "sequence_id" && !name.starts_with("shared_memory")) return {};
  return Fail(Code::kInvalid, "the parameter {} is not supported; leave it out", Quoted(name));
}

void AppendBinary(const Tensor& tensor, Bytes& out) {
  out.Append(tensor.bytes.view());
  for (const std::string& element : tensor.strings) {
    out.AppendValue(static_cast<uint32_t>(element.size()));
    out.Append(element);
  }
}

std::string KeysParameter(const Tensor& tensor) {
  return fmt::format("[{}]", fmt::join(tensor.keys | std::views::transform(JsonString), ","));
}

Json OpenInferenceMetadata(const Answerer& model) {
  const auto describe = [](const TensorSpec& spec) -> Json {
    return {{"name", spec.name}, {"datatype", NamesOf(spec.dtype).open_inference}, {"shape", DeclaredShape(spec)}};
  };
  return {{"name", model.model},
          {"versions", model.all_versions},
          {"platform", kPlatform},
          {"inputs", DescribeEach(model.signature.inputs, describe)},
          {"outputs", DescribeEach(model.signature.outputs, describe)}};
}

Json TritonConfig(const Answerer& model) {
  const auto describe = [](const TensorSpec& spec) -> Json {
    const std::string_view type = spec.dtype == DType::kString ? "STRING" : NamesOf(spec.dtype).open_inference;
    Json tensor = {{"name", spec.name}, {"data_type", fmt::format("TYPE_{}", type)}, {"dims", DeclaredShape(spec)}};
    if (spec.optional) tensor["optional"] = true;
    return tensor;
  };
  // A max_batch_size of 0 says that the dims are whole, batch axis and all.
  return {{"name", model.model},
          {"platform", kPlatform},
          {"backend", "onnxruntime"},
          {"max_batch_size", 0},
          {"input", DescribeEach(model.signature.inputs, describe)},
          {"output", DescribeEach(model.signature.outputs, describe)}};
}

}  // namespace portent

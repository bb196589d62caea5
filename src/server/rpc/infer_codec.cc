#include "server/rpc/infer_codec.h"

#include "formats/open_inference.h"
#include "formats/type_names.h"
#include "server/rpc/method.h"
#include "tensor/tensor_proto.h"

namespace portent {
namespace {

Result<void> CheckParameters(const google::protobuf::Map<std::string, inference::InferParameter>& parameters) {
  for (const auto& [name, value] : parameters) PORTENT_TRY(CheckInferParameter(name));
  return {};
}

// An error's message continues a sentence about the tensor.
template <class T>
Result<void> AppendContents(const inference::InferTensorContents& contents, Tensor& tensor) {
  const auto append = [&](const auto& field) {
    for (const T& value : field) tensor.Append(value);
    return Result<void>();
  };
  if constexpr (std::is_same_v<T, float>) {
    return append(contents.fp32_contents());
  } else if constexpr (std::is_same_v<T, double>) {
    return append(contents.fp64_contents());
  } else if constexpr (std::is_same_v<T, std::string>) {
    return append(contents.bytes_contents());
  } else if constexpr (std::is_same_v<T, bool>) {
    return append(contents.bool_contents());
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return append(contents.int64_contents());
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return append(contents.uint64_contents());
  } else if constexpr (!std::is_integral_v<T>) {
    return Fail(Code::kRejected, "is {}, which must be sent in raw_input_contents", tensor.dtype);
  } else if constexpr (std::is_signed_v<T>) {
    return AppendNarrowed<T>(contents.int_contents(), tensor);
  } else {
    return AppendNarrowed<T>(contents.uint_contents(), tensor);
  }
}

class InferMessage final : public Codec {
 public:
  InferMessage(inference::ModelInferRequest request, bool streamed)
      : request_(std::move(request)), streamed_(streamed) {}

  // It arrives on one of gRPC's many threads, which has just spent longer on parsing it.
  [[nodiscard]] size_t effort() const override { return 0; }
  [[nodiscard]] bool writes_text() const override { return false; }

  Result<Batches> Decode(const Target& target) override {
    const Signature& model = target.model.graph;
    const Limits& limits = target.limits;
    const inference::ModelInferRequest request = std::move(request_);
    id_ = request.id();
    PORTENT_TRY(CheckParameters(request.parameters()));
    const bool raw = !request.raw_input_contents().empty();
    if (raw && request.raw_input_contents_size() != request.inputs_size()) {
      return Fail(Code::kInvalid, "there are {} raw_input_contents for {} inputs", request.raw_input_contents_size(),
                  request.inputs_size());
    }

    InferInputs inputs(model, limits);
    const Place all_inputs("inputs");
    for (int i = 0; i < request.inputs_size(); ++i) {
      const inference::InferTensor& input = request.inputs(i);
      const Place place = all_inputs[i];
      PORTENT_TRY(CheckParameters(input.parameters()));
      const ShapeView shape(input.shape().data(), input.shape_size());
      Tensor values{.dtype = PORTENT_TRY(inputs.Declare(input.name(), input.datatype(), shape, place))->dtype};
      if (raw && input.contents().ByteSizeLong() > 0) return place.Reject("has contents as well as raw_input_contents");
      if (raw) {
        PORTENT_TRY(inputs.FillFromBinary(request.raw_input_contents(i), place));
        continue;
      }
      PORTENT_TRY(place.Blame(VisitDType(
          values.dtype, [&]<class T>(std::type_identity<T>) { return AppendContents<T>(input.contents(), values); })));
      PORTENT_TRY(inputs.Fill(std::move(values), place));
    }

    const Place all_outputs("outputs");
    for (int i = 0; i < request.outputs_size(); ++i) {
      PORTENT_TRY(CheckParameters(request.outputs(i).parameters()));
      PORTENT_TRY(outputs_.Add(request.outputs(i).name(), true, model, all_outputs[i]));
    }
    PORTENT_TRY(outputs_.Finish(model));
    return std::move(inputs).Finish();
  }

  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    const Tensors& tensors = outputs[0].tensors;
    inference::ModelStreamInferResponse wrapper;
    inference::ModelInferResponse& response = *wrapper.mutable_infer_response();
    response.set_model_name(answerer.model);
    response.set_model_version(answerer.version);
    response.set_id(id_);
    for (const InferOutputs::Wanted& wanted : outputs_.all()) {
      const Tensor& tensor = tensors[wanted.index];
      if (tensor.form == Form::kAbsent) continue;
      inference::InferTensor& output = *response.add_outputs();
      output.set_name(answerer.signature.outputs[wanted.index].name);
      output.set_datatype(NamesOf(tensor.dtype).open_inference);
      output.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
      if (tensor.form == Form::kKeyed) (*output.mutable_parameters())["keys"].set_string_param(KeysParameter(tensor));
      Bytes strings;
      if (tensor.dtype == DType::kString) AppendBinary(tensor, strings);
      response.add_raw_output_contents((tensor.dtype == DType::kString ? strings : tensor.bytes).view());
    }
    return {streamed_ ? Serialized(wrapper) : Serialized(response)};
  }

 private:
  inference::ModelInferRequest request_;
  const bool streamed_;
  std::string id_;
  InferOutputs outputs_;
};

}  // namespace

std::unique_ptr<Codec> InferMessageCodec(inference::ModelInferRequest request, bool streamed) {
  return std::make_unique<InferMessage>(std::move(request), streamed);
}

}  // namespace portent

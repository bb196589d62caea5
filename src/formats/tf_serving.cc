#include "formats/tf_serving.h"

#include <ranges>

#include "formats/cloud_ml.h"
#include "formats/named_inputs.h"
#include "formats/type_names.h"
#include "tensor/json_reader.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

Result<Tensors> ReadColumns(json::value inputs, const Signature& model, const Limits& limits) {
  const auto read = [&](json::value value, const TensorSpec& spec, const Place& at) -> Result<Tensor> {
    Tensor tensor = PORTENT_TRY(ReadTensor(value, spec, at, limits));
    if (tensor.form != Form::kDense || spec.Admits(tensor.shape)) return tensor;
    return at.Reject("has shape {}, but input {} is {}", Describe(tensor.shape), Quoted(spec.name), Describe(spec));
  };
  const auto skip = [&](std::string_view /*name*/, json::value& value) {
    return SkipValue(value, limits).transform([] { return std::optional<size_t>(); });
  };
  return ReadInputs(inputs, model, Place("inputs"), read, skip);
}

// Its rows are Cloud ML's instances.
class TfServing final : public CloudMl {
 public:
  explicit TfServing(Bytes body) : CloudMl(std::move(body), "b64") {}

  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    if (!outputs[0].whole) return CloudMl::Encode(outputs, answerer);
    const Tensors& tensors = outputs[0].tensors;
    const bool named = tensors.size() != 1;
    Bytes out = RoomFor(CountElements(tensors));
    out.Append(named ? R"({"outputs":{)" : R"({"outputs":)");
    WriteOutputs(tensors, answerer.signature, named, "b64", out,
                 [&](const Tensor& tensor, const TensorSpec& /*spec*/, BinaryStrings binary) {
                   WriteTensor(tensor, binary, out);
                 });
    if (named) Close('}', out);
    out.Append('}');
    return {std::move(out)};
  }

 private:
  Result<Batches> ReadOther(std::string_view key, json::value value, const Target& target) override {
    if (key != "inputs") return SkipValue(value, target.limits).transform([] { return Batches(); });
    return WholeTensors(PORTENT_TRY(ReadColumns(value, target.model.graph, target.limits)), target.model.graph);
  }

  [[nodiscard]] std::string_view usage() const override { return R"(send "instances" or "inputs", and not both)"; }
};

Json DescribeTensors(const std::vector<TensorSpec>& specs) {
  Json all = Json::object();
  for (const TensorSpec& spec : specs) {
    Json axes = Json::array();
    for (const int64_t size : spec.shape.value_or({})) axes.push_back({{"size", std::to_string(size)}, {"name", ""}});
    all[spec.name] = {{"dtype", NamesOf(spec.dtype).tensorflow},
                      {"tensor_shape", {{"dim", axes}, {"unknown_rank", !spec.shape}}},
                      {"name", spec.name}};
  }
  return all;
}

}  // namespace

std::unique_ptr<Codec> TfServingCodec(Bytes body) { return std::make_unique<TfServing>(std::move(body)); }

Json TfServingMetadata(const Answerer& model) {
  Json reply = {{"model_spec", {{"name", model.model}, {"signature_name", ""}, {"version", model.version}}}};
  reply["metadata"]["signature_def"]["signature_def"]["serving_default"] = {
      {"inputs", DescribeTensors(model.signature.inputs)},
      {"outputs", DescribeTensors(model.signature.outputs)},
      {"method_name", "tensorflow/serving/predict"}};
  return reply;
}

}  // namespace portent

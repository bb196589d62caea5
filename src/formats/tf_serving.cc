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
  return ReadInputs(inputs, model, Place("inputs"), read, &limits);
}

class TfServing final : public JsonCodec {
 public:
  using JsonCodec::JsonCodec;

  Result<Batches> Decode(const Signature& model, const Limits& limits) override {
    constexpr std::string_view kUsage = R"(the body must have "instances" or "inputs", and not both)";
    Batches batches;
    PORTENT_TRY(ReadJsonObject(TakeBody(), limits, [&](json::object& root) -> Result<void> {
      for (json::field field : root) {
        const std::string_view key = field.unescaped_key();
        if (key != "instances" && key != "inputs") {
          PORTENT_TRY(SkipValue(field.value(), limits));
          continue;
        }
        if (!batches.empty()) return Fail(Code::kInvalid, "{}", kUsage);
        columnar_ = key == "inputs";
        batches = PORTENT_TRY(columnar_ ? WholeTensors(PORTENT_TRY(ReadColumns(field.value(), model, limits)), model)
                                        : ReadInstances(field.value(), model, limits));
      }
      return {};
    }));
    if (batches.empty()) return Fail(Code::kInvalid, "{}", kUsage);
    return batches;
  }

  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    if (!columnar_) return {EncodePredictions(outputs, answerer.signature, "b64")};
    const Tensors& tensors = outputs[0].tensors;
    Bytes out = RoomFor(CountElements(tensors));
    out.Append(R"({"outputs":)");
    WriteOutputs(tensors, answerer.signature, "b64", out,
                 [&](const Tensor& tensor, const TensorSpec& /*spec*/, BinaryStrings binary) {
                   WriteTensor(tensor, binary, out);
                 });
    out.Append('}');
    return {std::move(out)};
  }

 private:
  bool columnar_ = false;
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

// Predictions in each wire format, and the readers of numbers and bytes under them.
#include <bit>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "formats/cloud_ml.h"
#include "formats/edge.h"
#include "formats/embeddings.h"
#include "formats/open_inference.h"
#include "formats/tf_serving.h"
#include "server/rpc/infer_codec.h"
#include "server/rpc/parsed_size.h"
#include "tensor/float_text.h"
#include "tensor/json_writer.h"
#include "tensor/tensor_proto.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_models.h"

namespace portent::fuzz {
namespace {

bool CloudMlBody(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  return Serve(*CloudMlCodec(Bytes(input), "b64"), model).has_value();
}

// What a model echoes can be sent again, and comes back the same.
bool TfServingBody(std::string_view input) {
  constexpr std::string_view kReplyStart = R"({"outputs")";
  const Pipeline& model = TakeModel(input);
  const std::optional<Encoded> reply = Serve(*TfServingCodec(Bytes(input)), model);
  if (reply && reply->body.view().starts_with(kReplyStart) &&
      model.graph.outputs[0].name == model.graph.inputs[0].name) {
    const std::string again = fmt::format(R"({{"inputs"{})", reply->body.view().substr(kReplyStart.size()));
    const std::optional<Encoded> second = Serve(*TfServingCodec(Bytes(again)), model);
    Require(second && second->body == reply->body, again);
  }
  return reply.has_value();
}

bool EdgeBody(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  return Serve(*EdgeCodec(Bytes(input)), model).has_value();
}

bool OpenInferenceBody(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  Bytes body(TakePart(input));
  const std::optional<size_t> json_size = input.empty() ? std::nullopt : std::optional(body.size());
  body.Append(input);
  return Serve(*OpenInferenceCodec(std::move(body), json_size), model).has_value();
}

bool InferMessage(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  inference::ModelInferRequest request;
  const size_t foreseen = ParsedSize(input, inference::ModelInferRequest::descriptor());
  if (!request.ParseFromString(input)) return false;
  Require(request.SpaceUsedLong() <= 4 * foreseen + kKiB);  // Lists grow by doubling.
  return Serve(*InferMessageCodec(std::move(request), input.size() % 2 == 0), model).has_value();
}

bool EmbeddingsBody(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  const Result<EmbeddingsCall> call = DecodeEmbeddingsCall(Bytes(input), SmallLimits());
  return Accepted(call) && Serve(*call->codec, model).has_value();
}

bool TensorProto(std::string_view input) {
  const Result<Tensor> tensor = ParseTensorProto(input);
  Require(!tensor || CountElements(tensor->shape) == tensor->size());
  return Accepted(tensor);
}

std::optional<float> SlowlyScanned(std::string_view text, NumberSyntax syntax) {
  if (syntax == NumberSyntax::kJson) text = Trimmed(text);
  float value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return syntax != NumberSyntax::kJson || Json::accept(text) ? std::optional(value) : std::nullopt;
}

bool SameFloat(float a, float b) {
  return std::bit_cast<int>(a) == std::bit_cast<int>(b) || (std::isnan(a) && std::isnan(b));
}

// The vector code must agree with the standard library, both ways.
bool Floats(std::string_view input) {
  const auto syntax = static_cast<NumberSyntax>(TakeChoice(input, 2));
  const Bytes padded(input);
  std::vector<std::string_view> texts;
  for (const auto text : std::views::split(padded.view(), ',')) texts.emplace_back(text);
  std::vector<float> values(texts.size());
  const bool scanned = ScanFloats(texts, syntax, values.data());
  Require(scanned == std::ranges::all_of(texts, [&](auto text) { return SlowlyScanned(text, syntax).has_value(); }));
  if (!scanned) return false;

  std::string printed((values.size() + 1) * kNumberRoom, '\0');
  printed.resize(PrintFloats(values, printed.data()) - printed.data());
  for (const auto& [value, text, written] : std::views::zip(values, texts, std::views::split(printed, ','))) {
    Require(SameFloat(value, *SlowlyScanned(text, syntax)), text);
    Require(SameFloat(value, SlowlyScanned(std::string_view(written), NumberSyntax::kFromChars).value()), text);
  }
  return true;
}

bool Text(std::string_view input) {
  const std::string valid = ToValidUtf8(input);
  Require(IsUtf8(valid) && IsUtf8(Quoted(input)) && IsUtf8(input) == (valid == input));
  Require(Json::parse(JsonString(input)) == valid);
  Bytes encoded;
  AppendBase64(input, encoded);
  Require(DecodeBase64(encoded.view()).value().view() == input);
  return Accepted(DecodeBase64(input));
}

const Registration kTarget("tensors", {{'c', CloudMlBody},
                                       {'t', TfServingBody},
                                       {'e', EdgeBody},
                                       {'o', OpenInferenceBody},
                                       {'g', InferMessage},
                                       {'m', EmbeddingsBody},
                                       {'p', TensorProto},
                                       {'f', Floats},
                                       {'b', Text}});

}  // namespace
}  // namespace portent::fuzz

#include "formats/embeddings.h"

#include "formats/instances.h"
#include "formats/json_record.h"
#include "formats/named_inputs.h"

namespace portent {
namespace {

struct Request : Wishes {
  std::string model;
  std::vector<std::string> input;
  std::string encoding_format = "float";
  std::optional<uint32_t> dimensions;
  std::string user;
};

constexpr Field<Request> kFields[] = {{"model", Into<&Request::model>},
                                      {"input", Into<&Request::input>},
                                      {"encoding_format", Into<&Request::encoding_format>},
                                      {"dimensions", Into<&Request::dimensions>},
                                      {"user", Into<&Request::user>},
                                      {"truncate", Into<&Request::truncate>}};

class Embeddings final : public Codec {
 public:
  explicit Embeddings(Request request) : request_(std::move(request)) {}

  [[nodiscard]] size_t effort() const override { return 0; }

  Result<Batches> Decode(const Target& target) override {
    const Pipeline& model = target.model;
    if (!model.text || !model.head || !model.head->embeds) {
      return Fail(Code::kInvalid, "{} does not make embeddings of texts{}{}", Quoted(request_.model),
                  model.obstacle.empty() ? "; use :predict" : ": ", model.obstacle);
    }
    const std::optional<Shape>& shape = model.graph.outputs[model.head->index].shape;
    if (request_.dimensions && (!shape || shape->back() != *request_.dimensions)) {
      return Fail(Code::kInvalid, "dimensions must be left out, or be the size that the model declares");
    }
    instances_.emplace(target, request_);
    const Place place("input");
    for (const std::string& text : std::exchange(request_.input, {})) {
      PORTENT_TRY(instances_->AddText(text, {}, {}, place[instances_->count()]));
    }
    return instances_->TakeBatches();
  }

  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    Bytes out = RoomFor(CountElements(outputs));
    out.Append(R"({"object":"list","data":[)");
    for (const auto& [index, text] : std::views::enumerate(outputs)) {
      out.Append(fmt::format(R"({{"object":"embedding","index":{},"embedding":)", index));
      if (request_.encoding_format == "float") {
        WriteFlat(text.tensors[0], {}, out);
      } else {
        out.Append('"');
        AppendBase64(text.tensors[0].bytes.view(), out);
        out.Append('"');
      }
      out.Append("},");
    }
    Close(']', out);
    out.Append(fmt::format(R"(,"model":{0},"usage":{{"prompt_tokens":{1},"total_tokens":{1}}})",
                           JsonString(answerer.model), instances_->tokens()));
    instances_->WriteTruncated(out);
    out.Append('}');
    return {std::move(out)};
  }

 private:
  Request request_;
  std::optional<Instances> instances_;
};

}  // namespace

Result<EmbeddingsCall> DecodeEmbeddingsCall(const Bytes& body, const Limits& limits) {
  Request request = PORTENT_TRY(ReadBody(body, kFields, limits));
  if (request.model.empty() || request.input.empty()) {
    return Fail(Code::kInvalid, R"(the body must have a "model", and an "input" of at least one text)");
  }
  if (request.encoding_format != "float" && request.encoding_format != "base64") {
    return Fail(Code::kInvalid, R"(encoding_format is {}, but must be "float" or "base64")",
                Quoted(request.encoding_format));
  }
  return EmbeddingsCall{request.model, std::make_unique<Embeddings>(std::move(request))};
}

}  // namespace portent

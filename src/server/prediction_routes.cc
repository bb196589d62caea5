#include "base/memory_budget.h"
#include "base/numbers.h"
#include "formats/cloud_ml.h"
#include "formats/edge.h"
#include "formats/errors.h"
#include "formats/open_inference.h"
#include "formats/tf_serving.h"
#include "server/route.h"
#include "service/status_documents.h"

namespace portent {
namespace {

template <std::unique_ptr<Codec> (*kMakeCodec)(Bytes)>
Result<void> PredictWith(Call& call) {
  Predict(call.service.catalog(), call.visit(), kMakeCodec(std::move(call.request.body)),
          [answer = call.answer](Result<Encoded> reply) { answer(BodyOf(std::move(reply))); });
  return {};
}

Result<void> PredictCloudMl(Call& call) {
  Predict(call.service.catalog(), call.visit(),
          CloudMlCodec(std::move(call.request.body), call.is_beta() ? "b" : "b64"),
          [answer = call.answer](Result<Encoded> reply) {
            if (reply || !IsInstanceFault(reply.error())) return answer(BodyOf(std::move(reply)));
            answer.Send({.body = EncodePlainError(reply.error())}, &reply.error());
          });
  return {};
}

Result<std::optional<size_t>> JsonSize(const HttpRequest& request) {
  if (!request.json_size) return std::nullopt;
  const std::string_view text = *request.json_size;
  if (const std::optional size = ParseNumber<size_t>(text); size > 0U) return size;
  return Fail(Code::kInvalid, "Inference-Header-Content-Length is {}, but must be the size of the JSON in bytes",
              Quoted(text));
}

Result<void> Infer(Call& call) {
  const auto respond = [answer = call.answer, coding = call.request.wanted_coding,
                        &compressors = call.compressors](Result<Encoded> reply) {
    if (!reply) return answer(std::unexpected(std::move(reply).error()));
    HttpResponse response{.body = std::move(reply->body)};
    if (reply->json_size) {
      response.content_type = "application/octet-stream";
      response.headers = fmt::format("Inference-Header-Content-Length: {}\r\n", *reply->json_size);
    }
    if (coding == Coding::kIdentity) return answer.Send(std::move(response));
    compressors.Post([answer, coding, response = std::move(response)] mutable {
      Result<Bytes> deflated =
          WithinBudget(Stage::kAnswering, [&] { return Result<Bytes>(Deflate(response.body.view(), coding)); });
      if (!deflated) return answer(std::move(deflated));
      response.body = *std::move(deflated);
      response.headers += fmt::format("Content-Encoding: {}\r\n", coding == Coding::kGzip ? "gzip" : "deflate");
      answer.Send(std::move(response));
    });
  };
  const std::optional<size_t> json_size = PORTENT_TRY(JsonSize(call.request));
  Predict(call.service.catalog(), call.visit(), OpenInferenceCodec(std::move(call.request.body), json_size), respond);
  return {};
}

std::unique_ptr<Codec> VertexCodec(Bytes body) { return CloudMlCodec(std::move(body), "b64"); }

Result<void> VertexHealth(Call& call) {
  return call.Reply(
      CheckServes(call.service.catalog(), call.visit().name).transform([] { return Json{{"status", "ok"}}; }));
}

constexpr Route kRoutes[] = {
    {"POST", "/v1[beta1]/projects/{project}/models/{model}[/versions/{version}]:predict", Access::kViewer,
     PredictCloudMl, "Predict, in Cloud ML's format", "Instances", "PredictionsOrFault"},
    {"POST", "/v2/models/{model}[/versions/{version}]/infer", Access::kViewer, Infer,
     "Predict, in the Open Inference Protocol", "InferRequest", "InferResponse"},
    {"POST", "/v1/models/{model}[/versions/{version}]:predict", Access::kViewer, PredictWith<TfServingCodec>,
     "Predict, in TensorFlow Serving's format", "RowsOrColumns", "PredictionsOrOutputs"},
    {"POST", "/v1/models/{model}[/versions/{version}]:infer", Access::kViewer, PredictWith<EdgeCodec>,
     "Predict, in the edge tensor format", "EdgeRequest", "EdgeReply"},
};

}  // namespace

const Route kVertexHealthRoute{"GET", "", Access::kAnyone, VertexHealth};
const Route kVertexPredictRoute{"POST", "", Access::kViewer, PredictWith<VertexCodec>};

std::span<const Route> PredictionRoutes() { return kRoutes; }

}  // namespace portent

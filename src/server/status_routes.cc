// Health, metrics, and what TensorFlow Serving's and Triton's clients ask about models.
#include "formats/open_inference.h"
#include "formats/tf_serving.h"
#include "server/openapi.h"
#include "server/route.h"
#include "service/status_documents.h"

namespace portent {
namespace {

Result<void> Health(Call& call) { return call.Reply(Json{{"status", "ok"}}); }
Result<void> Live(Call& call) { return call.Reply(Json{{"live", true}}); }
// The specification's example says "live", and KServe's client reads "ready".
Result<void> Ready(Call& call) { return call.Reply(Json{{"live", true}, {"ready", true}}); }

template <Result<void> (*kServe)(Call&)>
Result<void> OnceStarted(Call& call) {
  return call.service.IsReady() ? kServe(call) : Fail(Code::kUnavailable, "the models are still loading");
}

Result<void> Metrics(Call& call) {
  call.answer.Send({.body = Bytes(PORTENT_TRY(call.service.Metrics(call.visit()))),
                    .content_type = "text/plain; version=0.0.4; charset=utf-8"});
  return {};
}

Result<void> OpenApi(Call& call) { return call.Reply(OpenApiDocument(AllRoutes())); }

Result<void> Status(Call& call) {
  const ModelName& name = call.visit().name;
  return call.Reply(ModelStatusDocument(PORTENT_TRY(call.service.catalog().Status(name)), name.version));
}

template <Service::Describer kDescribe>
Result<void> Describe(Call& call) {
  call.service.Describe(call.visit(), kDescribe, call.answer.AsDocument());
  return {};
}

Result<void> DescribeServer(Call& call) { return call.Reply(ServerMetadata()); }

Result<void> ModelReady(Call& call) {
  PORTENT_TRY(CheckServes(call.service.catalog(), call.visit().name));
  return call.Reply(Json{{"name", call.visit().name.model}, {"ready", true}});
}

Result<void> Statistics(Call& call) { return call.Reply(call.service.Statistics(call.visit())); }

// The path is also that of a model named "stats", which comes first.
Result<void> AllStatistics(Call& call) {
  ModelName& name = call.visit().name;
  if (!call.service.catalog().Status({name.project, "stats"})) return Statistics(call);
  name.model = "stats";
  return Describe<OpenInferenceMetadata>(call);
}

Result<Json> OptionalObject(const Bytes& body) {
  constexpr size_t kLargest = 64 * kKiB;
  if (body.empty()) return Json::object();
  if (body.size() > kLargest) return Fail(Code::kTooLarge, "the body may have {} bytes at most", kLargest);
  Json value = PORTENT_TRY(ParseJson(body.view(), "the body"));
  if (!value.is_object()) return Fail(Code::kInvalid, "the body must be a JSON object, or empty");
  return value;
}

Result<void> Index(Call& call) {
  const Json request = PORTENT_TRY(OptionalObject(call.request.body));
  return call.Reply(
      RepositoryIndex(call.service.catalog().List(call.visit().name.project), Member(request, "ready") == true));
}

Result<void> LoadModel(Call& call) {
  const Json request = PORTENT_TRY(OptionalObject(call.request.body));
  return call.service.LoadModel(call.visit(), !Member(request, "parameters").empty(), call.answer.AsDocument());
}

Result<void> UnloadModel(Call& call) {
  call.service.UnloadModel(call.visit(), call.answer.AsDocument());
  return {};
}

constexpr Route kRoutes[] = {
    {"GET", "/healthz", Access::kAnyone, Health, "200 while the process runs", "", "Health"},
    {"GET", "/readyz", Access::kAnyone, OnceStarted<Health>, "200 once the first scan has loaded", "", "Health"},
    {"GET", "/v2/health/live", Access::kAnyone, Live, "200 while the process runs", "", "Live"},
    {"GET", "/v2/health/ready", Access::kAnyone, OnceStarted<Ready>, "200 once the first scan has loaded", "", "Live"},
    {"GET", "/metrics", Access::kViewer, Metrics, "Get Prometheus metrics", "", "Text"},
    {"GET", "/openapi.json", Access::kAnyKey, OpenApi, "Get this document", "", "Object"},

    {"GET", "/v1/models/{model}[/versions/{version}]", Access::kViewer, Status, "Get a model's status", "",
     "ModelStatus"},
    {"GET", "/v1/models/{model}[/versions/{version}]/metadata", Access::kViewer, Describe<TfServingMetadata>,
     "Get a model's signature", "", "SignatureDefs"},

    {"GET", "/v2", Access::kAnyKey, DescribeServer, "Get the server's version and extensions", "", "ServerMetadata"},
    {"GET", "/v2/models/stats", Access::kViewer, AllStatistics, "Get every model's statistics", "", "Statistics"},
    {"GET", "/v2/models/{model}[/versions/{version}]", Access::kViewer, Describe<OpenInferenceMetadata>,
     "Get a model's inputs and outputs", "", "ModelMetadata"},
    {"GET", "/v2/models/{model}[/versions/{version}]/ready", Access::kViewer, ModelReady, "200 if the model serves", "",
     "ModelReady"},
    {"GET", "/v2/models/{model}[/versions/{version}]/config", Access::kViewer, Describe<TritonConfig>,
     "Get a model's Triton configuration", "", "ModelConfig"},
    {"GET", "/v2/models/{model}[/versions/{version}]/stats", Access::kViewer, Statistics, "Get a model's statistics",
     "", "Statistics"},
    {"POST", "/v2/repository/index", Access::kViewer, Index, "List models and versions", "IndexRequest", "Index"},
    {"POST", "/v2/repository/models/{model}/load", Access::kEditor, LoadModel, "Load a model", "", "Empty"},
    {"POST", "/v2/repository/models/{model}/unload", Access::kEditor, UnloadModel, "Stop serving a model", "", "Empty"},
};

}  // namespace

std::span<const Route> StatusRoutes() { return kRoutes; }

}  // namespace portent

#include <cloud_ml.pb.h>

#include <ranges>

#include "formats/cloud_ml.h"
#include "formats/errors.h"
#include "formats/open_inference.h"
#include "server/rpc/infer_codec.h"
#include "server/rpc/method.h"
#include "service/status_documents.h"

namespace portent {
namespace {

using google::cloud::ml::v1beta1::PredictRequest;
using inference::Empty;
using inference::ModelInferRequest;
using inference::ModelRequest;
using inference::RepositoryModelRequest;

Result<ModelName> NameIn(const PredictRequest& request) {
  constexpr size_t kMostParts = 7;
  auto parts = request.name() | std::views::split('/') | std::views::take(kMostParts) |
               std::ranges::to<std::vector<std::string>>();
  parts.resize(kMostParts);
  ModelName name{parts[1], parts[3], parts[5]};
  if (name.Path() == request.name() && !name.project.empty() && !name.model.empty()) return name;
  return Fail(Code::kInvalid, "name is {}, but must be projects/P/models/M or projects/P/models/M/versions/V",
              Quoted(request.name()));
}
Result<ModelName> NameIn(const ModelRequest& request) { return ModelName{"", request.name(), request.version()}; }
Result<ModelName> NameIn(const ModelInferRequest& request) {
  return ModelName{"", request.model_name(), request.model_version()};
}
Result<ModelName> NameIn(const RepositoryModelRequest& request) { return ModelName{"", request.model_name()}; }

Result<void> PredictCloudMl(const RpcPointer& rpc, PredictRequest& request) {
  Predict(rpc->service().catalog(), rpc->visit(), CloudMlCodec(Bytes(request.http_body().data()), "b"),
          [rpc](const Result<Encoded>& reply) {
            if (!reply && !IsInstanceFault(reply.error())) return rpc->Send(std::unexpected(reply.error()));
            google::api::HttpBody body;
            body.set_content_type("application/json");
            reply ? body.set_data(reply->body.view()) : body.set_data(EncodePlainError(reply.error()).view());
            rpc->Send(Serialized(body), reply ? nullptr : &reply.error());
          });
  return {};
}

Result<void> Infer(const RpcPointer& rpc, ModelInferRequest& request) {
  Predict(rpc->service().catalog(), rpc->visit(), InferMessageCodec(std::move(request), /*streamed=*/false),
          [rpc](Result<Encoded> reply) { rpc->Send(BodyOf(std::move(reply))); });
  return {};
}

// A fault is reported in its place, and the stream goes on.
Result<void> StreamInfer(const RpcPointer& rpc, ModelInferRequest& request) {
  std::string id = request.id();
  Predict(rpc->service().catalog(), rpc->visit(), InferMessageCodec(std::move(request), /*streamed=*/true),
          [rpc, id = std::move(id)](Result<Encoded> reply) {
            if (reply) return rpc->Send(std::move(reply->body));
            inference::ModelStreamInferResponse response;
            response.set_error_message(ToValidUtf8(reply.error().message));
            response.mutable_infer_response()->set_id(id);
            rpc->Send(Serialized(response), &reply.error());
          });
  return {};
}

template <class Response>
Result<void> Reply(const RpcPointer& rpc, const Result<Json>& document, const char* within = nullptr) {
  AnswerAs<Response>(rpc, within)(document);
  return {};
}

Result<void> Live(const RpcPointer& rpc, Empty& /*request*/) {
  return Reply<inference::LiveResponse>(rpc, Json(true), "live");
}

Result<void> Ready(const RpcPointer& rpc, Empty& /*request*/) {
  return Reply<inference::ReadyResponse>(rpc, Json(rpc->service().IsReady()), "ready");
}

Result<void> DescribeServer(const RpcPointer& rpc, Empty& /*request*/) {
  return Reply<inference::ServerMetadataResponse>(rpc, ServerMetadata());
}

Result<void> ModelReady(const RpcPointer& rpc, ModelRequest& /*request*/) {
  return Reply<inference::ReadyResponse>(
      rpc, Json(CheckServes(rpc->service().catalog(), rpc->visit().name).has_value()), "ready");
}

Result<void> Metadata(const RpcPointer& rpc, ModelRequest& /*request*/) {
  rpc->service().Describe(rpc->visit(), OpenInferenceMetadata, AnswerAs<inference::ModelMetadataResponse>(rpc));
  return {};
}

Result<void> Config(const RpcPointer& rpc, ModelRequest& /*request*/) {
  rpc->service().Describe(rpc->visit(), TritonConfig, AnswerAs<inference::ModelConfigResponse>(rpc, "config"));
  return {};
}

Result<void> Statistics(const RpcPointer& rpc, ModelRequest& /*request*/) {
  return Reply<inference::ModelStatisticsResponse>(rpc, rpc->service().Statistics(rpc->visit()));
}

Result<void> Index(const RpcPointer& rpc, inference::RepositoryIndexRequest& request) {
  const std::vector<ModelStatus> models = rpc->service().catalog().List(rpc->visit().name.project);
  return Reply<inference::RepositoryIndexResponse>(rpc, RepositoryIndex(models, request.ready()), "models");
}

Result<void> Load(const RpcPointer& rpc, RepositoryModelRequest& request) {
  return rpc->service().LoadModel(rpc->visit(), !request.parameters().empty(), AnswerAs<Empty>(rpc));
}

Result<void> Unload(const RpcPointer& rpc, RepositoryModelRequest& /*request*/) {
  rpc->service().UnloadModel(rpc->visit(), AnswerAs<Empty>(rpc));
  return {};
}

constexpr std::string_view kInference = "inference.GRPCInferenceService";
constexpr Method kMethods[] = {
    {"google.cloud.ml.v1beta1.OnlinePredictionService", "Predict", Access::kViewer,
     Parsing<PredictRequest, PredictCloudMl, NameIn>},
    {kInference, "ModelInfer", Access::kViewer, Parsing<ModelInferRequest, Infer, NameIn>},
    {kInference, "ModelStreamInfer", Access::kViewer, Parsing<ModelInferRequest, StreamInfer, NameIn>, true},
    {kInference, "ServerLive", Access::kAnyone, Parsing<Empty, Live>},
    {kInference, "ServerReady", Access::kAnyone, Parsing<Empty, Ready>},
    {kInference, "ServerMetadata", Access::kAnyKey, Parsing<Empty, DescribeServer>},
    {kInference, "ModelReady", Access::kViewer, Parsing<ModelRequest, ModelReady, NameIn>},
    {kInference, "ModelMetadata", Access::kViewer, Parsing<ModelRequest, Metadata, NameIn>},
    {kInference, "ModelConfig", Access::kViewer, Parsing<ModelRequest, Config, NameIn>},
    {kInference, "ModelStatistics", Access::kViewer, Parsing<ModelRequest, Statistics, NameIn>},
    {kInference, "RepositoryIndex", Access::kViewer, Parsing<inference::RepositoryIndexRequest, Index>},
    {kInference, "RepositoryModelLoad", Access::kEditor, Parsing<RepositoryModelRequest, Load, NameIn>},
    {kInference, "RepositoryModelUnload", Access::kEditor, Parsing<RepositoryModelRequest, Unload, NameIn>},
};

}  // namespace

std::span<const Method> PredictionMethods() { return kMethods; }

}  // namespace portent

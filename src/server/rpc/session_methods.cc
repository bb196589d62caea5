#include <google/protobuf/json/json.h>
#include <sessions.pb.h>

#include "formats/session.h"
#include "server/rpc/method.h"

namespace portent {
namespace {

Result<ModelName> NameIn(const v1::ModelRequest& request) {
  return ModelName{request.project(), request.model(), request.version()};
}

// Answers with a Response, which `fill(response, value)` fills.
template <class Response, class T, class Fill>
Sessions::Done<T> AnswerWith(const RpcPointer& rpc, Fill fill) {
  return [rpc, fill](const Result<T>& result) {
    rpc->Send(result.transform([&](const T& value) {
      Response response;
      std::invoke(fill, response, value);
      return Serialized(response);
    }));
  };
}

Sessions::Done<std::string> AnswerWithSession(const RpcPointer& rpc) {
  return AnswerWith<v1::SessionId, std::string>(
      rpc, [](v1::SessionId& response, const std::string& id) { response.set_session(id); });
}

Result<void> LoadModel(const RpcPointer& rpc, v1::ModelRequest& /*request*/) {
  rpc->service().sessions().LoadHandle(rpc->visit(), [rpc](const Result<Sessions::LoadedHandle>& loaded) {
    v1::LoadModelResponse response;
    if (loaded) return rpc->Send(FromJson(EncodeLoaded(loaded->id, loaded->safety_categories).view(), response));
    const auto result = ToLoadModelResult(loaded.error());
    rpc->Send(result ? FromJson(EncodeLoadFailure(*result, loaded.error()).view(), response)
                     : std::unexpected(loaded.error()),
              &loaded.error());
  });
  return {};
}

Result<void> StartSession(const RpcPointer& rpc, v1::ModelRequest& request) {
  const auto handle = request.handle().empty() ? std::nullopt : std::optional(request.handle());
  rpc->service().sessions().Start(rpc->visit(), handle, AnswerWithSession(rpc));
  return {};
}

// By way of JSON, so that the fields are read and limited in one place.
template <class Reply>
Result<void> CallSession(const RpcPointer& rpc, const v1::SessionInput& request, Sessions::Method<Reply> method,
                         Reply reply) {
  const Limits& limits = rpc->service().limits();
  PORTENT_TRY(CheckTextSize(request.ByteSizeLong(), limits));
  std::string json;
  const absl::Status written =
      google::protobuf::json::MessageToJsonString(request.input(), &json, {.preserve_proto_field_names = true});
  if (!written.ok()) return Fail(Code::kInvalid, "the input is malformed: {}", written.message());
  InputOptions input = PORTENT_TRY(DecodeInputOptions(Bytes(json), limits));
  return (rpc->service().sessions().*method)(rpc->visit(), request.session(), std::move(input), std::move(reply));
}

Result<void> AddContext(const RpcPointer& rpc, v1::SessionInput& request) {
  return CallSession(rpc, request, &Sessions::AddContext,
                     AnswerWith<v1::AddContextResponse, uint32_t>(rpc, &v1::AddContextResponse::set_tokens_processed));
}

Result<void> CountTokens(const RpcPointer& rpc, v1::SessionInput& request) {
  return CallSession(rpc, request, &Sessions::CountTokens,
                     AnswerWith<v1::CountTokensResponse, uint32_t>(rpc, &v1::CountTokensResponse::set_tokens));
}

Result<void> Score(const RpcPointer& rpc, v1::SessionInput& request) {
  return CallSession(rpc, request, &Sessions::Score,
                     AnswerWith<v1::ScoreResponse, float>(rpc, &v1::ScoreResponse::set_probability));
}

template <class Message>
void SetScores(const std::optional<std::vector<float>>& scores, Message& message) {
  if (scores) message.mutable_ts_scores()->Assign(scores->begin(), scores->end());
}

Result<void> Execute(const RpcPointer& rpc, v1::SessionInput& request) {
  const auto respond = [rpc](const ResponseChunk& chunk) {
    v1::ExecuteEvent event;
    event.mutable_response()->set_text(chunk.text);
    SetScores(chunk.ts_scores, *event.mutable_response());
    rpc->Stream(Serialized(event));
  };
  const auto summarize = [](v1::ExecuteEvent& event, const ResponseSummary& summary) {
    auto& complete = *event.mutable_complete();
    complete.set_finish_reason(NameOf(summary.finish_reason));
    complete.set_input_tokens(summary.input_tokens);
    complete.set_output_tokens(summary.output_tokens);
    SetScores(summary.ts_scores, complete);
  };
  return CallSession(
      rpc, request, &Sessions::Execute,
      ModelSession::Responder{.on_response = respond,
                              .on_complete = AnswerWith<v1::ExecuteEvent, ResponseSummary>(rpc, summarize),
                              .is_backed_up = [rpc] { return rpc->IsBackedUp(); }});
}

Result<void> Clone(const RpcPointer& rpc, v1::SessionId& request) {
  return rpc->service().sessions().Clone(rpc->visit(), request.session(), AnswerWithSession(rpc));
}

Result<void> DeleteSession(const RpcPointer& rpc, v1::SessionId& request) {
  PORTENT_TRY(rpc->service().sessions().Delete(rpc->visit(), request.session()));
  rpc->Send(Bytes());
  return {};
}

Result<void> GetDevicePerformance(const RpcPointer& rpc, v1::Empty& /*request*/) {
  rpc->service().sessions().EstimatePerformance(rpc->visit(), [rpc](const Result<DevicePerformance>& device) {
    v1::DevicePerformance response;
    rpc->Send(device.transform(EncodePerformance).and_then([&](const Bytes& json) {
      return FromJson(json.view(), response);
    }));
  });
  return {};
}

constexpr std::string_view kService = "portent.v1.OnDeviceModel";
constexpr Method kMethods[] = {
    {kService, "LoadModel", Access::kViewer, Parsing<v1::ModelRequest, LoadModel, NameIn>},
    {kService, "StartSession", Access::kViewer, Parsing<v1::ModelRequest, StartSession, NameIn>},
    {kService, "AddContext", Access::kAnyKey, Parsing<v1::SessionInput, AddContext>},
    {kService, "Execute", Access::kAnyKey, Parsing<v1::SessionInput, Execute>},
    {kService, "CountTokens", Access::kAnyKey, Parsing<v1::SessionInput, CountTokens>},
    {kService, "Score", Access::kAnyKey, Parsing<v1::SessionInput, Score>},
    {kService, "Clone", Access::kAnyKey, Parsing<v1::SessionId, Clone>},
    {kService, "DeleteSession", Access::kAnyKey, Parsing<v1::SessionId, DeleteSession>},
    {kService, "GetDevicePerformance", Access::kViewer, Parsing<v1::Empty, GetDevicePerformance>},
};

}  // namespace

std::span<const Method> SessionMethods() { return kMethods; }

}  // namespace portent

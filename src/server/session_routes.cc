#include "formats/session.h"
#include "server/route.h"

namespace portent {
namespace {

// Answers with an object of one field. `format` has a {} for its value.
template <class T>
Sessions::Done<T> AnswerWith(const Call& call, fmt::format_string<const T&> format) {
  return [answer = call.answer, format](const Result<T>& result) {
    answer(result.transform([&](const T& value) { return Bytes(fmt::format(format, value)); }));
  };
}

Result<void> Load(Call& call) {
  call.service.sessions().LoadHandle(
      call.visit(), [answer = call.answer](const Result<Sessions::LoadedHandle>& loaded) {
        if (loaded) return answer(EncodeLoaded(loaded->id, loaded->safety_categories));
        const auto result = ToLoadModelResult(loaded.error());
        result ? answer.Send({.body = EncodeLoadFailure(*result, loaded.error())}, &loaded.error())
               : answer(std::unexpected(loaded.error()));
      });
  return {};
}

Result<void> StartSession(Call& call) {
  const auto handle = PORTENT_TRY(DecodeStartSession(call.request.body, call.service.limits()));
  call.service.sessions().Start(call.visit(), handle, AnswerWith<std::string>(call, R"({{"session":"{}"}})"));
  return {};
}

Result<void> Clone(Call& call) {
  return call.service.sessions().Clone(call.visit(), call.id, AnswerWith<std::string>(call, R"({{"session":"{}"}})"));
}

Result<void> DeleteSession(Call& call) {
  PORTENT_TRY(call.service.sessions().Delete(call.visit(), call.id));
  return call.Reply(Json::object());
}

template <class Reply>
Result<void> CallSession(Call& call, Sessions::Method<Reply> method, Reply reply) {
  InputOptions input = PORTENT_TRY(DecodeInputOptions(call.request.body, call.service.limits()));
  return (call.service.sessions().*method)(call.visit(), call.id, std::move(input), std::move(reply));
}

Result<void> AddContext(Call& call) {
  return CallSession(call, &Sessions::AddContext, AnswerWith<uint32_t>(call, R"({{"tokens_processed":{}}})"));
}

Result<void> CountTokens(Call& call) {
  return CallSession(call, &Sessions::CountTokens, AnswerWith<uint32_t>(call, R"({{"tokens":{}}})"));
}

Result<void> Score(Call& call) {
  return CallSession(call, &Sessions::Score, AnswerWith<float>(call, R"({{"probability":{}}})"));
}

Result<void> Execute(Call& call) {
  const auto chunk_event = [](const ResponseChunk& chunk) { return EncodeEvent(chunk); };
  const auto last_event = [](const Result<ResponseSummary>& summary) {
    return summary ? EncodeEvent(*summary) : EncodeEvent(summary.error());
  };
  return CallSession(call, &Sessions::Execute, call.answer.Streaming({}, chunk_event, last_event));
}

Result<void> DescribeDevice(Call& call) {
  call.service.sessions().EstimatePerformance(
      call.visit(),
      [answer = call.answer](const Result<DevicePerformance>& device) { answer(device.transform(EncodePerformance)); });
  return {};
}

// A session is reached by its id alone, and only with the key that made it.
constexpr Route kRoutes[] = {
    {"POST", "/v1[/projects/{project}]/models/{model}[/versions/{version}]:load", Access::kViewer, Load,
     "Get a handle on a language model", "", "Loaded"},
    {"POST", "/v1[/projects/{project}]/models/{model}[/versions/{version}]/sessions", Access::kViewer, StartSession,
     "Start a session", "StartSession", "Session"},
    {"POST", "/v1/sessions/{session}:addContext", Access::kAnyKey, AddContext, "Add to the context", "InputOptions",
     "TokensProcessed"},
    {"POST", "/v1/sessions/{session}:execute", Access::kAnyKey, Execute, "Stream an answer", "InputOptions", "Events"},
    {"POST", "/v1/sessions/{session}:clone", Access::kAnyKey, Clone, "Copy a session", "", "Session"},
    {"POST", "/v1/sessions/{session}:countTokens", Access::kAnyKey, CountTokens, "Count an input's tokens",
     "InputOptions", "Tokens"},
    {"POST", "/v1/sessions/{session}:score", Access::kAnyKey, Score, "Score a text's first token", "InputOptions",
     "Probability"},
    {"DELETE", "/v1/sessions/{session}", Access::kAnyKey, DeleteSession, "End a session", "", "Empty"},
    {"GET", "/v1/device", Access::kViewer, DescribeDevice, "Get the performance class", "", "Device"},
};

}  // namespace

std::span<const Route> SessionRoutes() { return kRoutes; }

}  // namespace portent

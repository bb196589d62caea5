#include "formats/session.h"
#include "server/route.h"

namespace portent {
namespace {

// Answers with an object of one field. `format` has a {} for its value.
template <class T>
ModelSession::Done<T> AnswerWith(const Call& call, fmt::format_string<const T&> format) {
  return [answer = call.answer, format](const Result<T>& result) {
    answer(result.transform([&](const T& value) { return Bytes(fmt::format(format, value)); }));
  };
}

Result<void> Load(Call& call) {
  const auto loaded = call.service.LoadHandle(call.names.model_name());
  if (loaded) {
    call.answer(EncodeLoaded(loaded->id, loaded->safety_categories));
  } else if (const auto result = ToLoadModelResult(loaded.error())) {
    call.answer(EncodeLoadFailure(*result, loaded.error()));
  } else {
    return std::unexpected(loaded.error());
  }
  return {};
}

Result<void> StartSession(Call& call) {
  const auto handle = PORTENT_TRY(DecodeStartSession(call.body, call.service.limits()));
  AnswerWith<std::string>(call, R"({{"session":"{}"}})")(call.service.StartSession(call.names.model_name(), handle));
  return {};
}

Result<void> Clone(Call& call) {
  return call.service.Clone(call.names.session, call.answer.exchange->stop(),
                            AnswerWith<std::string>(call, R"({{"session":"{}"}})"));
}

Result<void> DeleteSession(Call& call) {
  PORTENT_TRY(call.service.DeleteSession(call.names.session));
  call.answer(Bytes("{}"));
  return {};
}

template <class Reply>
Result<void> CallSession(Call& call, Service::SessionMethod<Reply> method, Reply reply) {
  InputOptions input = PORTENT_TRY(DecodeInputOptions(call.body, call.service.limits()));
  return call.service.CallSession(call.names.session, method, std::move(input), call.answer.exchange->stop(),
                                  std::move(reply));
}

Result<void> AddContext(Call& call) {
  return CallSession(call, &ModelSession::AddContext, AnswerWith<uint32_t>(call, R"({{"tokens_processed":{}}})"));
}

Result<void> CountTokens(Call& call) {
  return CallSession(call, &ModelSession::CountTokens, AnswerWith<uint32_t>(call, R"({{"tokens":{}}})"));
}

Result<void> Score(Call& call) {
  return CallSession(call, &ModelSession::Score, AnswerWith<float>(call, R"({{"probability":{}}})"));
}

Result<void> Execute(Call& call) {
  const auto chunk_event = [](const ResponseChunk& chunk) { return EncodeEvent(chunk); };
  const auto last_event = [](const Result<ResponseSummary>& summary) {
    return summary ? EncodeEvent(*summary) : EncodeEvent(summary.error());
  };
  return CallSession(call, &ModelSession::Execute, Streaming(call.answer, {}, chunk_event, last_event));
}

Result<void> DescribeDevice(Call& call) {
  call.service.EstimatePerformance(
      call.answer.exchange->stop(),
      [answer = call.answer](const Result<DevicePerformance>& device) { answer(device.transform(EncodePerformance)); });
  return {};
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/models/{model}:load", Load},
    {"POST", "/v1/models/{model}/versions/{version}:load", Load},
    {"POST", "/v1/models/{model}/sessions", StartSession},
    {"POST", "/v1/models/{model}/versions/{version}/sessions", StartSession},
    {"POST", "/v1/sessions/{session}:addContext", AddContext},
    {"POST", "/v1/sessions/{session}:execute", Execute},
    {"POST", "/v1/sessions/{session}:clone", Clone},
    {"POST", "/v1/sessions/{session}:countTokens", CountTokens},
    {"POST", "/v1/sessions/{session}:score", Score},
    {"DELETE", "/v1/sessions/{session}", DeleteSession},
    {"GET", "/v1/device", DescribeDevice},
};

}  // namespace

std::span<const Route> SessionRoutes() { return kRoutes; }

}  // namespace portent

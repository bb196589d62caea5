#include "formats/session.h"
#include "server/route.h"

namespace portent {
namespace {

Result<void> Load(Call& call) {
  const std::string handle = PORTENT_TRY(call.service.LoadHandle(call.names.model_name()));
  call.answer(Bytes(fmt::format(R"({{"result":"kSuccess","handle":"{}"}})", handle)));
  return {};
}

Result<void> StartSession(Call& call) {
  const auto handle = PORTENT_TRY(DecodeStartSession(call.body, call.service.limits()));
  const std::string session = PORTENT_TRY(call.service.StartSession(call.names.model_name(), handle));
  call.answer(Bytes(fmt::format(R"({{"session":"{}"}})", session)));
  return {};
}

Result<void> DeleteSession(Call& call) {
  PORTENT_TRY(call.service.DeleteSession(call.names.session));
  call.answer(Bytes("{}"));
  return {};
}

Result<void> AddContext(Call& call) {
  InputOptions input = PORTENT_TRY(DecodeInputOptions(call.body, call.service.limits()));
  return call.service.AddContext(call.names.session, std::move(input), call.answer.exchange->stop(),
                                 [answer = call.answer](const Result<uint32_t>& tokens) {
                                   answer(tokens.transform([](uint32_t count) {
                                     return Bytes(fmt::format(R"({{"tokens_processed":{}}})", count));
                                   }));
                                 });
}

// The stream starts only once the input is known to be good, so that a bad one gets a real status.
Result<void> Execute(Call& call) {
  InputOptions input = PORTENT_TRY(DecodeInputOptions(call.body, call.service.limits()));
  const std::shared_ptr<Exchange>& exchange = call.answer.exchange;
  return call.service.Execute(
      call.names.session, std::move(input), exchange->stop(),
      {.on_start = [exchange] { exchange->StartStream(); },
       .on_response = [exchange](const ResponseChunk& chunk) { exchange->Stream(EncodeEvent(chunk)); },
       .on_complete =
           [answer = call.answer](const Result<ResponseSummary>& summary) {
             if (!answer.exchange->streaming()) return answer(std::unexpected(summary.error()));
             answer.exchange->EndStream(summary ? EncodeEvent(*summary) : EncodeEvent(summary.error()));
           }});
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/models/{model}:load", Load},
    {"POST", "/v1/models/{model}/versions/{version}:load", Load},
    {"POST", "/v1/models/{model}/sessions", StartSession},
    {"POST", "/v1/models/{model}/versions/{version}/sessions", StartSession},
    {"POST", "/v1/sessions/{session}:addContext", AddContext},
    {"POST", "/v1/sessions/{session}:execute", Execute},
    {"DELETE", "/v1/sessions/{session}", DeleteSession},
};

}  // namespace

std::span<const Route> SessionRoutes() { return kRoutes; }

}  // namespace portent

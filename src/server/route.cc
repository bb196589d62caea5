#include "server/route.h"

#include "formats/errors.h"

namespace portent {

HttpResponse ErrorResponse(Dialect dialect, const Error& error) {
  const auto encode = dialect == Dialect::kGoogle   ? EncodeErrorEnvelope
                      : dialect == Dialect::kOpenAi ? EncodeOpenAiError
                                                    : EncodePlainError;
  const bool may_pass = error.code == Code::kBusy || error.code == Code::kUnavailable;
  return {.status = ToWire(error.code).http, .body = encode(error), .headers = may_pass ? "Retry-After: 1\r\n" : ""};
}

ModelSession::Responder Streaming(const Answer& answer, Bytes first_events,
                                  std::function<Bytes(const ResponseChunk&)> chunk_event,
                                  std::function<Bytes(const Result<ResponseSummary>&)> last_events) {
  const std::shared_ptr<Exchange>& exchange = answer.exchange;
  return {.on_start =
              [exchange, first_events = std::move(first_events)] {
                exchange->StartStream();
                if (!first_events.empty()) exchange->Stream(first_events);
              },
          .on_response = [exchange, encode = std::move(chunk_event)](
                             const ResponseChunk& chunk) { exchange->Stream(encode(chunk)); },
          .on_complete =
              [answer, encode = std::move(last_events)](const Result<ResponseSummary>& summary) {
                if (!answer.exchange->streaming()) return answer(std::unexpected(summary.error()));
                answer.exchange->EndStream(encode(summary));
              },
          .is_backed_up = [exchange] { return exchange->IsBackedUp(); }};
}

}  // namespace portent

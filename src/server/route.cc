#include "server/route.h"

#include "formats/errors.h"

namespace portent {

Dialect DialectOf(std::string_view path) {
  if (path.ends_with("/completions") || path == "/v1/embeddings" || path == "/v1/models") return Dialect::kOpenAi;
  return path.starts_with("/v1/projects/") || path.starts_with("/v1beta1/") ? Dialect::kGoogle : Dialect::kPlain;
}

HttpResponse ErrorResponse(Dialect dialect, const Error& error) {
  const auto encode = dialect == Dialect::kGoogle   ? EncodeErrorEnvelope
                      : dialect == Dialect::kOpenAi ? EncodeOpenAiError
                                                    : EncodePlainError;
  HttpResponse response{.status = ToWire(error.code).http, .body = encode(error)};
  if (error.code == Code::kBusy || error.code == Code::kUnavailable) response.headers = "Retry-After: 1\r\n";
  if (error.code == Code::kUnauthenticated) response.headers = "WWW-Authenticate: Bearer\r\n";
  return response;
}

void Answer::operator()(Result<Bytes> body) const {
  body ? Send({.body = *std::move(body)}) : Send(ErrorResponse(state_->dialect, body.error()), &body.error());
}

Service::Document Answer::AsDocument() const {
  return [*this](const Result<Json>& document) {
    (*this)(document.transform([](const Json& value) { return Bytes(Dump(value)); }));
  };
}

void Answer::Send(HttpResponse response, const Error* failure) const {
  state_->monitor.Finish(state_->visit, failure);
  state_->exchange->Send(std::move(response));
}

ModelSession::Responder Answer::Streaming(Bytes first_events, std::function<Bytes(const ResponseChunk&)> chunk_event,
                                          std::function<Bytes(const Result<ResponseSummary>&)> last_events) const {
  const std::shared_ptr<Exchange>& client = state_->exchange;
  return {.on_start =
              [client, first_events = std::move(first_events)] {
                client->StartStream();
                if (!first_events.empty()) client->Stream(first_events);
              },
          .on_response =
              [client, encode = std::move(chunk_event)](const ResponseChunk& chunk) { client->Stream(encode(chunk)); },
          .on_complete =
              [*this, encode = std::move(last_events)](const Result<ResponseSummary>& summary) {
                if (!exchange().streaming()) return (*this)(std::unexpected(summary.error()));
                state_->monitor.Finish(state_->visit, summary ? nullptr : &summary.error());
                exchange().EndStream(encode(summary));
              },
          .is_backed_up = [client] { return client->IsBackedUp(); }};
}

Result<void> Call::Reply(const Result<Json>& document) const {
  answer.AsDocument()(document);
  return {};
}

std::vector<std::string> Spellings(std::string_view pattern) {
  const size_t open = pattern.find('[');
  if (open == std::string_view::npos) return {std::string(pattern)};
  const size_t close = pattern.find(']');
  std::vector<std::string> all;
  for (const std::string_view part : {std::string_view(), pattern.substr(open + 1, close - open - 1)}) {
    all.append_range(Spellings(fmt::format("{}{}{}", pattern.substr(0, open), part, pattern.substr(close + 1))));
  }
  return all;
}

std::span<const Route> AllRoutes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> routes;
    for (const auto group :
         {PredictionRoutes, SessionRoutes, OpenAiRoutes, StatusRoutes, ModelServiceRoutes, ConsoleRoutes}) {
      routes.append_range(group());
    }
    return routes;
  }();
  return all;
}

}  // namespace portent

#pragma once

#include <span>

#include "server/http.h"
#include "service/service.h"

namespace portent {

// How a family of routes words its errors.
enum class Dialect { kPlain, kGoogle, kOpenAi };

Dialect DialectOf(std::string_view path);
HttpResponse ErrorResponse(Dialect dialect, const Error& error);

// Answers one request, and has it counted and logged. It can be copied, and called from any thread.
class Answer {
 public:
  Answer(std::shared_ptr<Exchange> exchange, Dialect dialect, const Monitor& monitor)
      : state_(std::make_shared<State>(std::move(exchange), dialect, monitor)) {}

  [[nodiscard]] Visit& visit() const { return state_->visit; }
  [[nodiscard]] Exchange& exchange() const { return *state_->exchange; }
  // Keeps `held` until the request is over.
  void Hold(Charge held) const { state_->held = std::move(held); }

  // A JSON body, or an error.
  void operator()(Result<Bytes> body) const;
  [[nodiscard]] Service::Document AsDocument() const;
  // `failure` is how the request counts, whatever the response's status.
  void Send(HttpResponse response, const Error* failure = nullptr) const;

  // Server-sent events. They start only once the input is known to be good, so a bad one gets a real status.
  [[nodiscard]] ModelSession::Responder Streaming(
      Bytes first_events, std::function<Bytes(const ResponseChunk&)> chunk_event,
      std::function<Bytes(const Result<ResponseSummary>&)> last_events) const;

 private:
  struct State {
    std::shared_ptr<Exchange> exchange;
    Dialect dialect;
    const Monitor& monitor;
    Visit visit;
    Charge held;
  };
  std::shared_ptr<State> state_;
};

struct Call {
  Service& service;
  Workers& compressors;
  HttpRequest request;
  Answer answer;
  std::string id;  // The {session}, {operation}, {job} or {file} in the path.

  [[nodiscard]] Visit& visit() const { return answer.visit(); }
  [[nodiscard]] bool is_beta() const { return request.path.starts_with("/v1beta1/"); }
  [[nodiscard]] Result<void> Reply(const Result<Json>& document) const;
};

struct Route {
  std::string_view method;
  std::string_view pattern;  // A part in [brackets] may be left out.
  Access access;
  // Answers, now or later. Or else it returns an error, which is sent for it.
  Result<void> (*serve)(Call& call);

  // For the OpenAPI document. The last two name entries of openapi_schemas.json.
  std::string_view summary;
  std::string_view takes;
  std::string_view gives;

  bool takes_project = false;  // As ?project=P.
};

// Each spelling of a pattern, with and without its optional parts.
std::vector<std::string> Spellings(std::string_view pattern);

std::span<const Route> PredictionRoutes();
std::span<const Route> SessionRoutes();
std::span<const Route> OpenAiRoutes();
std::span<const Route> StatusRoutes();
std::span<const Route> ModelServiceRoutes();
std::span<const Route> ConsoleRoutes();
// The busiest first, since they are matched in order.
std::span<const Route> AllRoutes();

// Vertex AI's health and predict routes, whose paths are chosen at start.
extern const Route kVertexHealthRoute;
extern const Route kVertexPredictRoute;

}  // namespace portent

#pragma once

#include <span>

#include "server/http.h"
#include "service/service.h"

namespace portent {

// How a family of routes words its errors.
enum class Dialect { kPlain, kGoogle, kOpenAi };

HttpResponse ErrorResponse(Dialect dialect, const Error& error);

// What the {names} in a route's pattern stood for, decoded.
struct PathNames {
  std::string project, model, version, session;

  [[nodiscard]] ModelName model_name() const { return {project, model, version}; }
};

// Sends a JSON body or an error to a request's client. It can be copied, and called from any thread.
struct Answer {
  std::shared_ptr<Exchange> exchange;
  Dialect dialect;

  void operator()(Result<Bytes> body) const {
    exchange->Send(body ? HttpResponse{.body = *std::move(body)} : ErrorResponse(dialect, body.error()));
  }
};

// Answers with server-sent events. They start only once the input is known to be good, so a bad one gets a real status.
ModelSession::Responder Streaming(const Answer& answer, Bytes first_events,
                                  std::function<Bytes(const ResponseChunk&)> chunk_event,
                                  std::function<Bytes(const Result<ResponseSummary>&)> last_events);

struct Call {
  Service& service;
  PathNames names;
  Bytes body;
  Answer answer;
};

struct Route {
  std::string_view method;
  std::string_view pattern;
  // Answers, now or later. Or else it returns an error, which is sent for it.
  Result<void> (*serve)(Call& call);
};

std::span<const Route> PredictionRoutes();
std::span<const Route> SessionRoutes();
std::span<const Route> OpenAiRoutes();

}  // namespace portent

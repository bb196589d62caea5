#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query, and still percent-encoded.
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::string asked_headers;  // A browser's Access-Control-Request-Headers.
  Bytes body;
};

struct HttpResponse {
  int status = 200;
  Bytes body;
  std::string_view content_type = "application/json";
  std::string headers;  // Any others, each line ending in CRLF.
};

// The way back to one request's client. Any thread may use it, one at a time, and nothing blocks. Answer with Send,
// or with StartStream, Stream and EndStream; what is sent after the client has gone is dropped.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Requested when the client hangs up.
  [[nodiscard]] virtual std::stop_token stop() const = 0;

  // Lines to add to the response, whatever it turns out to be.
  virtual void SetHeaders(std::string headers) = 0;

  virtual void Send(HttpResponse response) = 0;

  virtual void StartStream() = 0;
  virtual void Stream(Bytes events) = 0;
  virtual void EndStream(Bytes last_events) = 0;
  [[nodiscard]] virtual bool streaming() const = 0;
  // Whether the client has left so much unread that the stream should pause.
  [[nodiscard]] virtual bool IsBackedUp() const = 0;
};

// Called on the network's thread, so it must not block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  virtual void Handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;

  // Words an error for a request that was refused before it had all arrived.
  [[nodiscard]] virtual HttpResponse Refuse(const HttpRequest& request, const Error& error) const = 0;
};

}  // namespace portent

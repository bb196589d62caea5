#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/compression.h"

namespace portent {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query, and still percent-encoded.
  std::string query;
  std::optional<std::string> host;
  std::optional<std::string> origin;
  std::string asked_headers;  // A browser's Access-Control-Request-Headers.
  std::string authorization;
  std::string request_id;
  std::optional<std::string> json_size;  // Inference-Header-Content-Length.
  bool compressed = false;
  bool wants_html = false;
  // Libraries offer a list whether or not it helps, and on a fast network it doesn't. So only a lone coding counts.
  Coding wanted_coding = Coding::kIdentity;
  Bytes body;

  // Of the first of these names that the query has. Empty if it has none.
  [[nodiscard]] Result<std::string> QueryValue(std::initializer_list<std::string_view> names) const;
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

  // May refuse a request by its headers, so that a large body is not taken from a stranger.
  virtual Result<void> Screen(const HttpRequest& request) = 0;

  // Words an error for a request that was refused before it had all arrived.
  virtual HttpResponse Refuse(const HttpRequest& request, const Error& error) = 0;
};

}  // namespace portent

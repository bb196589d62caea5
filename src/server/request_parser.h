#pragma once

#include <expected>
#include <memory>
#include <span>

#include "base/limits.h"
#include "server/http.h"

namespace portent {

// A request that breaks HTTP's rules or our limits. The connection can't be used after it.
struct Refusal {
  int status;
  Error error;
};

// Reads one HTTP/1.x request after another, on Beast's parser.
class RequestParser {
 public:
  explicit RequestParser(const Limits& limits);
  ~RequestParser();

  // Returns how much of the input it has used. It stops at the end of a request, and leaves an unfinished line.
  std::expected<size_t, Refusal> Feed(std::string_view input);

  // Where the rest of a body of known length goes, for reading straight into it. Empty at any other time.
  [[nodiscard]] std::span<char> BodyRoom();
  void CommitBody(size_t count);

  [[nodiscard]] bool has_header() const;
  [[nodiscard]] bool done() const;
  [[nodiscard]] bool may_exceed(size_t body_bytes) const;
  [[nodiscard]] bool expects_continue() const;
  [[nodiscard]] bool keep_alive() const;
  [[nodiscard]] bool is_http_1_0() const;
  [[nodiscard]] const HttpRequest& request() const;

  // Hands the request over, and starts on the next.
  HttpRequest Take();

 private:
  class Message;

  size_t Parse(std::string_view input);
  void MakeRoom();

  const Limits& limits_;
  std::unique_ptr<Message> message_;
};

}  // namespace portent

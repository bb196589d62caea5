#include "server/response_head.h"

#include <fmt/chrono.h>

#include <boost/beast/http/status.hpp>
#include <ctime>

namespace portent {
namespace {

std::string_view DateHeader() {
  thread_local std::time_t shown = 0;
  thread_local std::string header;
  if (const std::time_t now = std::time(nullptr); std::exchange(shown, now) != now) {
    header = fmt::format("Date: {:%a, %d %b %Y %T} GMT\r\n", fmt::gmtime(now));
  }
  return header;
}

void AppendNumber(size_t number, Bytes& out) {
  const fmt::format_int digits(number);
  out.Append({digits.data(), digits.size()});
}

void WriteStatus(int status, Bytes& out) {
  namespace http = boost::beast::http;
  out.Append("HTTP/1.1 ");
  AppendNumber(status, out);
  out.Append(' ');
  out.Append(status == 499 ? "Client Closed Request" : http::obsolete_reason(http::int_to_status(status)));
  out.Append("\r\n");
  out.Append(DateHeader());
}

void EndHead(std::string_view more_headers, Framing framing, Bytes& out) {
  out.Append(more_headers);
  if (!framing.keep_alive) out.Append("Connection: close\r\n");
  if (framing.keep_alive && framing.http_1_0) out.Append("Connection: keep-alive\r\n");
  out.Append("\r\n");
}

}  // namespace

void WriteHead(const HttpResponse& response, std::string_view more_headers, Framing framing, Bytes& out) {
  WriteStatus(response.status, out);
  if (response.status != 204) {
    out.Append("Content-Type: ");
    out.Append(response.content_type);
    out.Append("\r\nContent-Length: ");
    AppendNumber(response.body.size(), out);
    out.Append("\r\n");
  }
  out.Append(response.headers);
  EndHead(more_headers, framing, out);
}

void WriteStreamHead(std::string_view more_headers, Framing framing, Bytes& out) {
  WriteStatus(200, out);
  // The last header keeps nginx from holding events back.
  out.Append("Content-Type: text/event-stream; charset=utf-8\r\nCache-Control: no-cache\r\nX-Accel-Buffering: no\r\n");
  if (!framing.http_1_0) out.Append("Transfer-Encoding: chunked\r\n");
  EndHead(more_headers, framing, out);
}

void WriteStreamPart(std::string_view part, Framing framing, Bytes& out) {
  if (framing.http_1_0) return out.Append(part);
  out.Append(fmt::format("{:x}\r\n{}\r\n", part.size(), part));
}

}  // namespace portent

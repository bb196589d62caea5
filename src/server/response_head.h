#pragma once

#include "server/http.h"

namespace portent {

// What a request settles about the way its response is framed.
struct Framing {
  bool keep_alive = false;
  bool http_1_0 = false;   // No chunks: a stream ends when the connection does.
  bool head_only = false;  // The method was HEAD.
};

// The status line and headers, with the blank line after them.
void WriteHead(const HttpResponse& response, std::string_view more_headers, Framing framing, Bytes& out);

// The same for a stream of server-sent events, and then each part of it. An empty part ends the stream.
void WriteStreamHead(std::string_view more_headers, Framing framing, Bytes& out);
void WriteStreamPart(std::string_view part, Framing framing, Bytes& out);

}  // namespace portent

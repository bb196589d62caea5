#include "formats/errors.h"

#include "tensor/json_writer.h"

namespace portent {

Bytes EncodePlainError(const Error& error) {
  return Bytes(fmt::format(R"({{"error":{}}})", JsonString(error.message)));
}

Bytes EncodeErrorEnvelope(const Error& error) {
  const WireStatus status = ToWire(error.code);
  return Bytes(fmt::format(R"({{"error":{{"code":{},"status":"{}","message":{}}}}})", status.http, status.name,
                           JsonString(error.message)));
}

Bytes EncodeOpenAiError(const Error& error) {
  const int status = ToWire(error.code).http;
  const char* type = status == 429   ? "rate_limit_error"
                     : status == 401 ? "authentication_error"
                     : status >= 499 ? "server_error"
                                     : "invalid_request_error";
  return Bytes(fmt::format(R"({{"error":{{"message":{},"type":"{}","param":null,"code":null}}}})",
                           JsonString(error.message), type));
}

}  // namespace portent

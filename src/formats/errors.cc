#include "formats/errors.h"

#include "tensor/json_writer.h"

namespace portent {

Bytes EncodePlainError(const Error& error) {
  Bytes out(R"({"error":)");
  WriteString(error.message, out);
  out.Append('}');
  return out;
}

Bytes EncodeErrorEnvelope(const Error& error) {
  const WireStatus status = ToWire(error.code);
  Bytes out(fmt::format(R"({{"error":{{"code":{},"status":"{}","message":)", status.http, status.name));
  WriteString(error.message, out);
  out.Append("}}");
  return out;
}

}  // namespace portent

#pragma once

#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

struct WireStatus {
  int http;
  std::string_view name;  // As in google.rpc.Code.
};

// There is no default case, so the compiler flags a code that isn't mapped.
constexpr WireStatus ToWire(Code code) {
  // clang-format off
  switch (code) {
    case Code::kInvalid:
    case Code::kRejected:    return {400, "INVALID_ARGUMENT"};
    case Code::kForbidden:   return {403, "PERMISSION_DENIED"};
    case Code::kNotFound:    return {404, "NOT_FOUND"};
    case Code::kTooLarge:    return {413, "INVALID_ARGUMENT"};
    case Code::kBusy:        return {429, "RESOURCE_EXHAUSTED"};
    case Code::kCancelled:   return {499, "CANCELLED"};
    case Code::kInternal:    return {500, "INTERNAL"};
    case Code::kGpuBlocked:
    case Code::kFailedToLoadLibrary:
    case Code::kUnavailable: return {503, "UNAVAILABLE"};
    case Code::kTimedOut:    return {504, "DEADLINE_EXCEEDED"};
  }
  // clang-format on
  std::unreachable();
}

// {"error": "text"}
Bytes EncodePlainError(const Error& error);

// Google's {"error": {"code", "message", "status"}}
Bytes EncodeErrorEnvelope(const Error& error);

// OpenAI's {"error": {"message", "type", "param", "code"}}
Bytes EncodeOpenAiError(const Error& error);

}  // namespace portent

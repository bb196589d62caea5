#pragma once

#include <string_view>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

struct WireStatus {
  int http;
  std::string_view name;  // As in google.rpc.Code.
  int rpc;                // Its number there.
};

// There is no default case, so the compiler flags a code that isn't mapped.
constexpr WireStatus ToWire(Code code) {
  // clang-format off
  switch (code) {
    case Code::kInvalid:
    case Code::kRejected:        return {400, "INVALID_ARGUMENT", 3};
    case Code::kNotNow:          return {400, "FAILED_PRECONDITION", 9};
    case Code::kUnauthenticated: return {401, "UNAUTHENTICATED", 16};
    case Code::kForbidden:       return {403, "PERMISSION_DENIED", 7};
    case Code::kNotFound:        return {404, "NOT_FOUND", 5};
    case Code::kExists:          return {409, "ALREADY_EXISTS", 6};
    case Code::kTooLarge:        return {413, "INVALID_ARGUMENT", 3};
    case Code::kBusy:            return {429, "RESOURCE_EXHAUSTED", 8};
    case Code::kCancelled:       return {499, "CANCELLED", 1};
    case Code::kInternal:        return {500, "INTERNAL", 13};
    case Code::kUnsupported:     return {501, "UNIMPLEMENTED", 12};
    case Code::kGpuBlocked:
    case Code::kFailedToLoadLibrary:
    case Code::kUnavailable:     return {503, "UNAVAILABLE", 14};
    case Code::kTimedOut:        return {504, "DEADLINE_EXCEEDED", 4};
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

#pragma once

#include <expected>
#include <string>

namespace portent {

enum class Code {
  kInvalid,              // The request itself is malformed.
  kRejected,             // The request is well formed, but its values do not suit the model.
  kForbidden,            // The caller may not do this.
  kNotFound,             // No such model, version, session or route.
  kTooLarge,             // Past a limit of size.
  kBusy,                 // Past a limit of load; trying again later may work.
  kUnavailable,          // The model is loading or broken, or the network is down.
  kGpuBlocked,           // As in LoadModelResult.
  kFailedToLoadLibrary,  // Likewise.
  kTimedOut,             // The deadline passed.
  kCancelled,            // The caller went away.
  kInternal,             // Our fault, or the machine's.
};

struct Error {
  Code code;
  std::string message;  // Says what went wrong and what to change.

  bool operator==(const Error&) const = default;
};

template <class T>
using Result = std::expected<T, Error>;

}  // namespace portent

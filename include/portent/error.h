#pragma once

#include <expected>
#include <string>

namespace portent {

enum class Code {
  kInvalid,              // The request itself is malformed.
  kRejected,             // The request is well formed, but its values do not suit the model.
  kUnauthenticated,      // The caller has no valid key.
  kForbidden,            // The caller may not do this.
  kNotFound,             // No such model, version, session or route.
  kExists,               // That name is taken.
  kNotNow,               // Something else has to be done first.
  kUnsupported,          // The protocol has this call, but Portent does not.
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

#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "base/limits.h"
#include "portent/input_options.h"

namespace portent {

// The handle in {"handle": ID}, or none for {} and for an empty body.
Result<std::optional<std::string>> DecodeStartSession(const Bytes& body, const Limits& limits);

// An unknown field is an error. A null one counts as absent.
Result<InputOptions> DecodeInputOptions(const Bytes& body, const Limits& limits);

// Server-sent events, each with its closing blank line.
Bytes EncodeEvent(const ResponseChunk& chunk);
Bytes EncodeEvent(const ResponseSummary& summary);
Bytes EncodeEvent(const Error& error);

}  // namespace portent

#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "base/limits.h"
#include "portent/device.h"
#include "portent/input_options.h"

namespace portent {

Result<void> CheckTextSize(size_t body_bytes, const Limits& limits);

// The handle in {"handle": ID}, or none for {} and for an empty body.
Result<std::optional<std::string>> DecodeStartSession(const Bytes& body, const Limits& limits);

// An unknown field is an error. A null one counts as absent.
Result<InputOptions> DecodeInputOptions(const Bytes& body, const Limits& limits, InputOptions defaults = {});

Bytes EncodeLoaded(std::string_view handle, std::span<const std::string> safety_categories);
Bytes EncodeLoadFailure(LoadModelResult result, const Error& error);
Bytes EncodePerformance(const DevicePerformance& device);

std::string_view NameOf(PerformanceClass performance_class);
std::string_view NameOf(FinishReason reason);

// As the fields of an object.
std::string SummaryFields(const ResponseSummary& summary);

// Server-sent events, each with its closing blank line.
Bytes EncodeEvent(const ResponseChunk& chunk);
Bytes EncodeEvent(const ResponseSummary& summary);
Bytes EncodeEvent(const Error& error);

}  // namespace portent

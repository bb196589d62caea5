#pragma once

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

enum class Coding { kIdentity, kGzip, kDeflate };

// Takes gzip or zlib's format. Stops with kTooLarge once the result would pass `most_bytes`.
Result<Bytes> Inflate(std::string_view compressed, size_t most_bytes);

// At the quickest level.
Bytes Deflate(std::string_view plain, Coding coding);

}  // namespace portent

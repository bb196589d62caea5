#pragma once

#include <string_view>

#include "base/error.h"

namespace portent {

// Refuses a GBNF grammar that is malformed or too large, with the line and column. libllama's own parser recurses
// without limit, unrolls every repetition, and reports mistakes only by printing the whole grammar to stderr.
Result<void> CheckGbnf(std::string_view grammar);

inline constexpr size_t kMostRepeats = 1999;  // libllama's limit.

}  // namespace portent

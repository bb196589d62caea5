#pragma once

#include <string>

#include "base/error.h"

namespace portent {

// A GBNF grammar whose every text is JSON that the schema accepts. A keyword that it can't enforce is an error that
// names its place. docs/sessions.md lists the subset.
Result<std::string> SchemaToGbnf(std::string_view schema);

}  // namespace portent

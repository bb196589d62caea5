#pragma once

#include "base/json_file.h"

namespace portent {

// The error for a `setting` whose effect a GGUF file cannot reproduce.
inline std::unexpected<Error> Unsupported(std::string_view file, std::string_view setting, const Json& value) {
  return Fail(Code::kRejected,
              "{}: {} is {}, which the converter cannot reproduce; pull a repository that has this model as GGUF", file,
              setting, Shown(value));
}

}  // namespace portent

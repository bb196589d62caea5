#pragma once

#include <cstdlib>
#include <string>

namespace portent {

// A variable that is set but empty counts as unset.
inline std::string Variable(const char* name, std::string otherwise = "") {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::move(otherwise) : value;
}

}  // namespace portent

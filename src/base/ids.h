#pragma once

#include <ctime>
#include <string>

#include "base/error.h"

namespace portent {

// 128 random bits, in hexadecimal.
Result<std::string> NewId();

// One that sorts after those made before it.
Result<std::string> NewOrderedId();

// As in 2027-01-05T17:42:48Z.
std::string Rfc3339(std::time_t time = std::time(nullptr));

}  // namespace portent

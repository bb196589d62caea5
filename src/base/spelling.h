#pragma once

#include <span>
#include <string>
#include <string_view>

namespace portent {

// The end of a message, as in `; did you mean "iris"?`. Empty unless `typed` is close to one of the names.
std::string DidYouMean(std::string_view typed, std::span<const std::string> names);

}  // namespace portent

#pragma once

#include "features/pipeline.h"

namespace portent {

// A body for :predict, with one instance of made-up values. Empty if that would be too long to read.
std::optional<std::string> ExampleRequest(const Pipeline& model);

std::string ExampleChatRequest(std::string_view model);

}  // namespace portent

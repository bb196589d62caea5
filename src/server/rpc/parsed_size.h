#pragma once

#include <google/protobuf/descriptor.h>

#include <string_view>

namespace portent {

// About how much memory a message will take once parsed, which can be a hundred times its size. With no `type`, all
// its fields count as unknown.
size_t ParsedSize(std::string_view message, const google::protobuf::Descriptor* type);

}  // namespace portent

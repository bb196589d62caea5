#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"

namespace portent {

using Json = nlohmann::json;

// `source` names the text in the error. The depth is limited, so the result is safe to copy and print.
Result<Json> ParseJson(std::string_view text, std::string_view source);

Result<std::string> ReadTextFile(const std::filesystem::path& file);

// A file that does not exist reads as an object with no members.
Result<Json> ReadJsonObject(const std::filesystem::path& file);

// Null when `object` has no such member, since these files use the two interchangeably.
const Json& Member(const Json& object, std::string_view key);

// `value` in printable ASCII, for a message.
std::string Shown(const Json& value);

// As JSON text. Bytes that aren't UTF-8, as a file's name may have, become U+FFFD.
std::string Dump(const Json& value);

// Runs `read`, which may assume that a document has the members and types it should. If not, the error names `source`.
template <class Read>
auto ReadingJson(std::string_view source, Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const Json::exception& error) {
    return Fail(Code::kRejected, "{} is malformed: {:?}", source, std::string_view(error.what()));
  }
}

}  // namespace portent

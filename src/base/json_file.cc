#include "base/json_file.h"

#include "base/files.h"

namespace portent {
namespace {

// The parser's own hook for this takes time with the square of a list's length.
bool NestsDeeper(std::string_view json, int most) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < json.size() && depth <= most; ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == '[' || c == '{')) ++depth;
    if (!is_quoted && (c == ']' || c == '}')) --depth;
  }
  return depth > most;
}

}  // namespace

Result<Json> ParseJson(std::string_view text, std::string_view source) {
  constexpr int kMaxDepth = 64;
  if (NestsDeeper(text, kMaxDepth)) {
    return Fail(Code::kRejected, "{} is malformed: it nests over {} levels deep", source, kMaxDepth);
  }
  return ReadingJson(source, [&] { return Result<Json>(Json::parse(text)); });
}

Result<std::string> ReadTextFile(const std::filesystem::path& file) {
  constexpr int64_t kLargest = 256 << 20;  // The largest tokenizers have some 35 MB.
  if (MarkOf(file).size > kLargest) return Fail(Code::kInvalid, "{:?} is over {} bytes", file.string(), kLargest);
  return std::string(PORTENT_TRY(ReadWholeFile(file)).view());
}

Result<Json> ReadJsonObject(const std::filesystem::path& file) {
  if (!std::filesystem::exists(file)) return Json::object();
  const std::string name = file.filename();
  const std::string text = PORTENT_TRY(ReadTextFile(file));
  Json value = PORTENT_TRY(ParseJson(text, name));
  if (!value.is_object()) return Fail(Code::kRejected, "{} is malformed: it holds no JSON object", name);
  return value;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json missing;
  const auto found = object.find(key);
  return found == object.end() ? missing : *found;
}

std::string Dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string Shown(const Json& value) {
  constexpr size_t kLongest = 400;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace portent

#include "formats/resource_fields.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/limits.h"
#include "base/text.h"

namespace portent {

std::string ToCamelCase(std::string_view key) {
  std::string camel;
  for (bool raise = false; const char letter : key) {
    if (letter != '_') camel += raise ? static_cast<char>(std::toupper(static_cast<unsigned char>(letter))) : letter;
    raise = letter == '_';
  }
  return camel;
}

Result<Json> KeepFields(const Json& given, std::span<const KeptField> fields) {
  // A client may send back what it was given.
  constexpr std::string_view kOutputOnly[] = {"defaultVersion", "isDefault",       "createTime", "startTime",
                                              "endTime",        "lastUseTime",     "state",      "errorMessage",
                                              "etag",           "predictionOutput"};
  Json kept = Json::object();
  for (const auto& [spelled, value] : given.items()) {
    const std::string key = ToCamelCase(spelled);
    if (value.is_null() || std::ranges::contains(kOutputOnly, key)) continue;
    const auto field = std::ranges::find(fields, key, &KeptField::name);
    if (field == fields.end()) {
      return Fail(Code::kInvalid, "the field {} is not supported; the fields are {}", Quoted(spelled),
                  fmt::join(fields | std::views::transform(&KeptField::name), ", "));
    }
    if (!field->kind.fits(value)) return Fail(Code::kInvalid, "{} must be {}", key, field->kind.name);
    kept[key] = value;
  }
  return kept;
}

Result<Json> DecodeResource(const Bytes& body, std::span<const KeptField> fields) {
  constexpr size_t kLargestBody = 64 * kKiB;
  if (body.size() > kLargestBody) return Fail(Code::kTooLarge, "the body may have {} bytes at most", kLargestBody);
  const Result<Json> given = ParseJson(body.view(), "the body");
  if (!given) return Fail(Code::kInvalid, "{}", given.error().message);
  if (!given->is_object()) {
    return Fail(Code::kInvalid, R"(the body must be an object, such as {{"{}": "v1"}})", fields[0].name);
  }
  return KeepFields(*given, fields);
}

Result<void> CheckResourceName(std::string_view field, std::string_view name) {
  constexpr size_t kLongest = 128;
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  constexpr std::string_view kLetters = kAllowed.substr(0, kAllowed.find('0'));
  if (name.find_first_of(kLetters) == 0 && name.find_first_not_of(kAllowed) == std::string_view::npos &&
      name.size() <= kLongest) {
    return {};
  }
  return Fail(Code::kInvalid, "{} is {}, but must be a letter and then letters, digits or underscores, {} at most",
              field, Quoted(name), kLongest);
}

}  // namespace portent

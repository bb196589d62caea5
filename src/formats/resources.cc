#include "formats/resources.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <charconv>
#include <ranges>

#include "base/limits.h"
#include "base/text.h"

namespace portent {
namespace {

constexpr size_t kLargestBody = 64 * kKiB;

struct Kind {
  std::string_view name;
  bool (*fits)(const Json&);
};

bool HoldsOnlyText(const Json& value) { return std::ranges::all_of(value, &Json::is_string); }

constexpr Kind kText{"a string", [](const Json& value) { return value.is_string(); }};
constexpr Kind kFlag{"true or false", [](const Json& value) { return value.is_boolean(); }};
constexpr Kind kObject{"an object", [](const Json& value) { return value.is_object(); }};
constexpr Kind kTexts{"a list of strings", [](const Json& value) { return value.is_array() && HoldsOnlyText(value); }};
constexpr Kind kLabels{"an object of strings",
                       [](const Json& value) { return value.is_object() && HoldsOnlyText(value); }};

struct KeptField {
  std::string_view name;
  Kind kind;
};

constexpr KeptField kModelFields[] = {{"name", kText},
                                      {"description", kText},
                                      {"labels", kLabels},
                                      {"regions", kTexts},
                                      {"onlinePredictionLogging", kFlag},
                                      {"onlinePredictionConsoleLogging", kFlag}};
constexpr KeptField kVersionFields[] = {{"name", kText},         {"deploymentUri", kText},  {"description", kText},
                                        {"labels", kLabels},     {"runtimeVersion", kText}, {"pythonVersion", kText},
                                        {"framework", kText},    {"machineType", kText},    {"manualScaling", kObject},
                                        {"autoScaling", kObject}};
// A client may send back what it was given.
constexpr std::string_view kOutputOnly[] = {"defaultVersion", "isDefault",    "createTime", "lastUseTime",
                                            "state",          "errorMessage", "etag"};

// Google's APIs take deployment_uri as well as deploymentUri.
std::string ToCamelCase(std::string_view key) {
  std::string camel;
  for (bool raise = false; const char letter : key) {
    if (letter != '_') camel += raise ? static_cast<char>(std::toupper(static_cast<unsigned char>(letter))) : letter;
    raise = letter == '_';
  }
  return camel;
}

Result<void> CheckName(std::string_view name) {
  constexpr size_t kLongest = 128;
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  constexpr std::string_view kLetters = kAllowed.substr(0, kAllowed.find('0'));
  if (name.find_first_of(kLetters) == 0 && name.find_first_not_of(kAllowed) == std::string_view::npos &&
      name.size() <= kLongest) {
    return {};
  }
  return Fail(Code::kInvalid, "name is {}, but must be a letter and then letters, digits or underscores, {} at most",
              Quoted(name), kLongest);
}

std::string Take(Json& details, const char* key) {
  std::string value = details.value(key, "");
  details.erase(key);
  return value;
}

Result<NewResource> Decode(const Bytes& body, std::span<const KeptField> fields) {
  if (body.size() > kLargestBody) return Fail(Code::kTooLarge, "the body may have {} bytes at most", kLargestBody);
  const Result<Json> given = ParseJson(body.view(), "the body");
  if (!given) return Fail(Code::kInvalid, "{}", given.error().message);
  if (!given->is_object()) return Fail(Code::kInvalid, R"(the body must be an object, such as {{"name": "v1"}})");

  NewResource resource{.details = Json::object()};
  for (const auto& [spelled, value] : given->items()) {
    const std::string key = ToCamelCase(spelled);
    if (value.is_null() || std::ranges::contains(kOutputOnly, key)) continue;
    const auto field = std::ranges::find(fields, key, &KeptField::name);
    if (field == fields.end()) {
      return Fail(Code::kInvalid, "the field {} is not supported; the fields are {}", Quoted(spelled),
                  fmt::join(fields | std::views::transform(&KeptField::name), ", "));
    }
    if (!field->kind.fits(value)) return Fail(Code::kInvalid, "{} must be {}", key, field->kind.name);
    resource.details[key] = value;
  }
  resource.name = Take(resource.details, "name");
  resource.deployment_uri = Take(resource.details, "deploymentUri");
  PORTENT_TRY(CheckName(resource.name));
  return resource;
}

}  // namespace

Result<NewResource> DecodeNewModel(const Bytes& body) { return Decode(body, kModelFields); }
Result<NewResource> DecodeNewVersion(const Bytes& body) { return Decode(body, kVersionFields); }

Result<PageRequest> DecodePageRequest(std::string_view size, std::string_view token, std::string_view filter) {
  constexpr size_t kLargestPage = 100;
  if (!filter.empty()) return Fail(Code::kInvalid, "filter is not supported; list all, and choose among them");
  PageRequest page;
  size_t asked = 0;
  if (const auto [end, error] = std::from_chars(size.begin(), size.end(), asked);
      !size.empty() && (error != std::errc() || end != size.end())) {
    return Fail(Code::kInvalid, "pageSize is {}, but must be a whole number", Quoted(size));
  }
  if (asked > 0) page.size = std::min(asked, kLargestPage);
  try {
    page.after = boost::algorithm::unhex(std::string(token));
  } catch (const boost::algorithm::hex_decode_error&) {
    return Fail(Code::kInvalid, "pageToken is not one that this server gave out; start again without it");
  }
  return page;
}

std::string EncodePageToken(std::string_view last_name) { return boost::algorithm::hex_lower(std::string(last_name)); }

}  // namespace portent

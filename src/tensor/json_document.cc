#include "tensor/json_document.h"

#include <charconv>
#include <optional>

#include "base/text.h"

namespace portent {
namespace {

static_assert(Bytes::kSlack >= simdjson::SIMDJSON_PADDING);

// A parser keeps its buffers, several times the size of the largest body that it has seen.
constexpr size_t kLargestReusedBody = 8 * kMiB;

bool IsScalar(json::value& value) {
  const std::string_view text = Spelling(value);
  for (const std::string_view word : {"true", "false", "null", "NaN", "Infinity", "-Infinity"}) {
    if (text == word) return true;
  }
  if (value.get_double().error() == simdjson::SUCCESS) return true;
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return end == text.end() && error == std::errc::result_out_of_range;
}

Result<void> Skip(json::value& value, size_t depth, const Limits& limits) {
  if (IsList(value) || IsObject(value)) {
    if (depth >= limits.max_nesting) return Fail(Code::kInvalid, "it nests deeper than {} levels", limits.max_nesting);
    if (IsList(value)) {
      for (json::value item : value.get_array()) PORTENT_TRY(Skip(item, depth + 1, limits));
    } else {
      for (json::field field : value.get_object()) {
        field.unescaped_key().value();
        PORTENT_TRY(Skip(field.value(), depth + 1, limits));
      }
    }
  } else if (value.is_string().value()) {
    value.get_string().value();
  } else if (const std::string_view text = Spelling(value); !IsScalar(value)) {
    return Fail(Code::kInvalid, "{} is not a JSON value", Quoted(text));
  }
  return {};
}

std::string_view Explain(simdjson::error_code code) {
  switch (code) {
    case simdjson::EMPTY:
      return "it is empty";
    case simdjson::UTF8_ERROR:
      return "it is not UTF-8; save it as UTF-8, and send bytes as base64";
    case simdjson::UNCLOSED_STRING:
      return "a string is never closed";
    case simdjson::UNESCAPED_CHARS:
      return "a string holds a line break or other control character that is not escaped";
    case simdjson::STRING_ERROR:
      return "a string holds a bad escape";
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return "it does not end with the } that closes it";
    default:
      return "a comma, colon, quote or bracket is missing or out of place";
  }
}

// The slow, thorough pass, for a body that the quick one tripped over.
Result<void> CheckSyntax(json::parser& parser, simdjson::padded_string_view body, const Limits& limits) {
  json::document document;
  if (const auto code = parser.iterate(body).get(document)) {
    return Fail(Code::kInvalid, "the body is not valid JSON: {}", Explain(code));
  }
  Result<void> checked;
  try {
    if (document.type().value() != json::json_type::object) {
      return Fail(Code::kInvalid, "the body must be a JSON object, but it starts with {}", Quoted(body.substr(0, 20)));
    }
    json::value root = document.get_value();
    checked = Skip(root, 0, limits);
    if (checked && !document.at_end()) checked = Fail(Code::kInvalid, "more follows the end of the object");
  } catch (const simdjson::simdjson_error& error) {
    checked = Fail(Code::kInvalid, "{}", Explain(error.error()));
  }
  if (checked) return {};
  const char* where = nullptr;
  if (document.current_location().get(where) != simdjson::SUCCESS || where == body.data()) where = body.end();
  return Fail(Code::kInvalid, "the body is not valid JSON near byte {}: {}", where - body.data(),
              checked.error().message);
}

}  // namespace

std::string Place::Spell() const {
  if (numbered_) return fmt::format("{} {}", key_, index_);
  if (index_ != kNoIndex) return fmt::format("{}[{}]", parent_ != nullptr ? parent_->Spell() : key_, index_);
  if (parent_ == nullptr) return std::string(key_);
  const std::string quoted = Quoted(key_);
  if (quoted.size() == key_.size() + 2 && !key_.empty()) return fmt::format("{}.{}", parent_->Spell(), key_);
  return fmt::format("{}[{}]", parent_->Spell(), quoted);
}

std::unexpected<Error> Place::Expected(std::string_view wanted, json::value& value) const {
  if (IsList(value)) return Reject("must be {}, not a list", wanted);
  if (IsObject(value)) return Reject("must be {}, not an object", wanted);
  constexpr size_t kLongest = 40;
  const std::string_view text = Spelling(value);
  return Reject("must be {}, not {}{}", wanted, ToValidUtf8(text.substr(0, kLongest)),
                text.size() > kLongest ? "..." : "");
}

std::string_view Spelling(json::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

Result<void> SkipValue(json::value value, const Limits& limits) { return Skip(value, 1, limits); }

Result<void> ReadJsonObject(const Bytes& body, const Limits& limits,
                            const std::function<Result<void>(json::object&)>& read) {
  if (body.empty()) return Fail(Code::kInvalid, "the body is empty; send a JSON object");
  const Charge index(sizeof(uint32_t) * body.size());  // The parser notes where each token is, and any byte may be one.
  thread_local json::parser reused;
  std::optional<json::parser> own;
  json::parser& parser = body.size() <= kLargestReusedBody ? reused : own.emplace();
  const simdjson::padded_string_view padded(body.data(), body.size(), body.size() + Bytes::kSlack);

  Result<void> result;
  try {
    json::document document = parser.iterate(padded);
    json::object root = document.get_object();
    result = read(root);
    if (result && document.at_end()) return {};
  } catch (const simdjson::simdjson_error& error) {
    result = Fail(Code::kInvalid, "the body is not valid JSON: {}", Explain(error.error()));
  }
  PORTENT_TRY(CheckSyntax(parser, padded, limits));
  return result;
}

}  // namespace portent

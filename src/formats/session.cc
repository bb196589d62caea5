#include "formats/session.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <limits>
#include <ranges>

#include "base/text.h"
#include "formats/errors.h"
#include "tensor/json_document.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

template <class Record>
struct Field {
  std::string_view name;
  Result<void> (*read)(json::value&, const Place&, Record&);
};

template <class Record, size_t kCount>
Result<void> ReadRecord(json::object object, const Field<Record> (&fields)[kCount], const Place* place,
                        Record& record) {
  std::bitset<kCount> seen;
  for (json::field entry : object) {
    const std::string_view key = entry.unescaped_key();
    const auto* field = std::ranges::find(fields, key, &Field<Record>::name);
    if (field == std::end(fields)) {
      return Fail(Code::kInvalid, "{} has the unknown field {}; the fields are {}", place ? place->Spell() : "the body",
                  Quoted(key), fmt::join(fields | std::views::transform(&Field<Record>::name), ", "));
    }
    const Place at = place ? (*place)[key] : Place(key);
    if (seen[field - fields]) return at.Reject("is given twice");
    seen[field - fields] = true;
    if (!entry.value().is_null().value()) PORTENT_TRY(field->read(entry.value(), at, record));
  }
  return {};
}

Result<void> Read(json::value& value, const Place& place, std::string& out) {
  if (!value.is_string().value()) return place.Expected("a string", value);
  out = value.get_string().value();
  return {};
}

Result<void> Read(json::value& value, const Place& place, bool& out) {
  if (value.get_bool().get(out) != simdjson::SUCCESS) return place.Expected("true or false", value);
  return {};
}

Result<void> Read(json::value& value, const Place& place, float& out) {
  double number = 0;
  if (value.get_double().get(number) != simdjson::SUCCESS) return place.Expected("a number", value);
  out = static_cast<float>(number);
  return {};
}

Result<void> Read(json::value& value, const Place& place, uint32_t& out) {
  uint64_t number = 0;
  if (value.get_uint64().get(number) != simdjson::SUCCESS || !std::in_range<uint32_t>(number)) {
    return place.Expected(fmt::format("an integer from 0 to {}", std::numeric_limits<uint32_t>::max()), value);
  }
  out = static_cast<uint32_t>(number);
  return {};
}

Result<void> Read(json::value& value, const Place& place, Message& out);

template <class T>
Result<void> Read(json::value& value, const Place& place, std::optional<T>& out) {
  return Read(value, place, out.emplace());
}

template <class T>
Result<void> Read(json::value& value, const Place& place, std::vector<T>& out) {
  if (std::is_same_v<T, std::string> && value.is_string().value()) return Read(value, place, out.emplace_back());
  if (!IsList(value)) return place.Expected("a list", value);
  for (json::value item : value.get_array()) {
    const Place at = place[out.size()];
    PORTENT_TRY(Read(item, at, out.emplace_back()));
  }
  return {};
}

template <auto kMember, class Record>
Result<void> Into(json::value& value, const Place& place, Record& record) {
  return Read(value, place, record.*kMember);
}

Result<void> Read(json::value& value, const Place& place, Message& out) {
  static constexpr Field<Message> kFields[] = {{"role", Into<&Message::role>}, {"content", Into<&Message::content>}};
  if (!IsObject(value)) return place.Expected(R"(an object with "role" and "content")", value);
  return ReadRecord(value.get_object(), kFields, &place, out);
}

// The specification lets this one be negative, to mean the same as absent.
Result<void> ReadScoreInterval(json::value& value, const Place& place, InputOptions& options) {
  if (Spelling(value).starts_with('-') && value.get_int64().error() == simdjson::SUCCESS) return {};
  return Read(value, place, options.ts_interval);
}

Bytes Event(std::string_view name, std::string_view data) {
  return Bytes(fmt::format("event: {}\ndata: {}\n\n", name, data));
}

}  // namespace

Result<std::optional<std::string>> DecodeStartSession(const Bytes& body, const Limits& limits) {
  struct Start {
    std::optional<std::string> handle;
  } start;
  static constexpr Field<Start> kFields[] = {{"handle", Into<&Start::handle>}};
  if (body.empty()) return std::nullopt;
  PORTENT_TRY(
      ReadJsonObject(body, limits, [&](json::object& root) { return ReadRecord(root, kFields, nullptr, start); }));
  return start.handle;
}

Result<InputOptions> DecodeInputOptions(const Bytes& body, const Limits& limits) {
  static constexpr Field<InputOptions> kFields[] = {
      {"text", Into<&InputOptions::text>},
      {"messages", Into<&InputOptions::messages>},
      {"special_tokens", Into<&InputOptions::special_tokens>},
      {"token_offset", Into<&InputOptions::token_offset>},
      {"max_tokens", Into<&InputOptions::max_tokens>},
      {"ignore_context", Into<&InputOptions::ignore_context>},
      {"keep", Into<&InputOptions::keep>},
      {"max_output_tokens", Into<&InputOptions::max_output_tokens>},
      {"ts_interval", ReadScoreInterval},
      {"ignore_eos", Into<&InputOptions::ignore_eos>},
      {"stop", Into<&InputOptions::stop>},
      {"temperature", Into<&InputOptions::temperature>},
      {"top_k", Into<&InputOptions::top_k>},
      {"top_p", Into<&InputOptions::top_p>},
      {"seed", Into<&InputOptions::seed>},
  };
  if (body.size() > limits.max_text_bytes) {
    return Fail(Code::kTooLarge, "the body has {} bytes, and a call on a session may have {}", body.size(),
                limits.max_text_bytes);
  }
  InputOptions options;
  PORTENT_TRY(
      ReadJsonObject(body, limits, [&](json::object& root) { return ReadRecord(root, kFields, nullptr, options); }));
  return options;
}

Bytes EncodeEvent(const ResponseChunk& chunk) {
  Bytes data(R"({"text":)");
  WriteString(chunk.text, data);
  data.Append('}');
  return Event("response", data.view());
}

Bytes EncodeEvent(const ResponseSummary& summary) {
  return Event("complete", fmt::format(R"({{"finish_reason":"{}","input_tokens":{},"output_tokens":{}}})",
                                       summary.finish_reason == FinishReason::kStop ? "stop" : "length",
                                       summary.input_tokens, summary.output_tokens));
}

Bytes EncodeEvent(const Error& error) { return Event("error", EncodePlainError(error).view()); }

}  // namespace portent

#include "formats/json_record.h"

#include <limits>

namespace portent {

Result<void> Read(FieldValue in, std::string& out) {
  if (!in.value.is_string().value()) return in.place.Expected("a string", in.value);
  out = in.value.get_string().value();
  return {};
}

Result<void> Read(FieldValue in, bool& out) {
  if (in.value.get_bool().get(out) != simdjson::SUCCESS) return in.place.Expected("true or false", in.value);
  return {};
}

Result<void> Read(FieldValue in, float& out) {
  double number = 0;
  if (in.value.get_double().get(number) != simdjson::SUCCESS) return in.place.Expected("a number", in.value);
  out = static_cast<float>(number);
  return {};
}

Result<void> Read(FieldValue in, uint32_t& out) {
  uint64_t number = 0;
  if (in.value.get_uint64().get(number) != simdjson::SUCCESS || !std::in_range<uint32_t>(number)) {
    return in.place.Expected(fmt::format("an integer from 0 to {}", std::numeric_limits<uint32_t>::max()), in.value);
  }
  out = static_cast<uint32_t>(number);
  return {};
}

Result<void> Read(FieldValue in, std::vector<std::string>& out) {
  out.clear();
  const auto read = [&](FieldValue item) { return Read(item, out.emplace_back()); };
  return IsList(in.value) ? ReadList(in, read) : read(in);
}

Result<void> ReadJsonText(FieldValue in, std::string& out) {
  const char* start = in.value.raw_json_token().data();
  PORTENT_TRY(SkipValue(in.value, Limits{}));
  if (const char first = *start; first == '[' || first == '{') {
    out = Trimmed({start, in.value.current_location().value()});
  } else {
    out = Spelling(in.value);
  }
  return {};
}

}  // namespace portent

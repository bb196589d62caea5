#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <optional>
#include <ranges>
#include <vector>

#include "base/text.h"
#include "formats/session.h"
#include "tensor/json_document.h"

// Reads JSON objects into structs, by a table of their fields. An unknown field is an error, and null counts as absent.
namespace portent {

// What a field's reader is given.
struct FieldValue {
  json::value& value;
  const Place& place;
};

template <class Record>
struct Field {
  std::string_view name;
  Result<void> (*read)(FieldValue, Record&);
};

// `place` is null for the body itself.
template <class Record, size_t kCount>
Result<void> ReadFields(json::object object, const Field<Record> (&fields)[kCount], const Place* place,
                        Record& record) {
  std::bitset<kCount> seen;
  for (json::field entry : object) {
    const std::string_view key = entry.unescaped_key();
    if (entry.value().is_null().value()) continue;
    const auto* field = std::ranges::find(fields, key, &Field<Record>::name);
    if (field == std::end(fields)) {
      return Fail(Code::kInvalid, "{} has the unknown field {}; the fields are {}", place ? place->Spell() : "the body",
                  Quoted(key), fmt::join(fields | std::views::transform(&Field<Record>::name), ", "));
    }
    const Place at = place ? (*place)[key] : Place(key);
    if (seen[field - fields]) return at.Reject("is given twice");
    seen[field - fields] = true;
    PORTENT_TRY(field->read({entry.value(), at}, record));
  }
  return {};
}

template <class Record, size_t kCount>
Result<void> ReadRecord(FieldValue in, const Field<Record> (&fields)[kCount], Record& record) {
  if (!IsObject(in.value)) return in.place.Expected("an object", in.value);
  return ReadFields(in.value.get_object(), fields, &in.place, record);
}

// For the bodies that carry text.
template <class Record, size_t kCount>
Result<Record> ReadBody(const Bytes& body, const Field<Record> (&fields)[kCount], const Limits& limits,
                        Record record = {}) {
  PORTENT_TRY(CheckTextSize(body.size(), limits));
  PORTENT_TRY(
      ReadJsonObject(body, limits, [&](json::object& root) { return ReadFields(root, fields, nullptr, record); }));
  return record;
}

Result<void> Read(FieldValue in, std::string& out);
Result<void> Read(FieldValue in, bool& out);
Result<void> Read(FieldValue in, float& out);
Result<void> Read(FieldValue in, uint32_t& out);

// The text of a value, whatever it is.
Result<void> ReadJsonText(FieldValue in, std::string& out);

template <class T>
Result<void> Read(FieldValue in, std::optional<T>& out) {
  return Read(in, out.emplace());
}

// Calls read(item) for each item of a list.
template <class ReadItem>
Result<void> ReadList(FieldValue in, ReadItem read) {
  if (!IsList(in.value)) return in.place.Expected("a list", in.value);
  size_t index = 0;
  for (json::value item : in.value.get_array()) PORTENT_TRY(read(FieldValue{item, in.place[index++]}));
  return {};
}

// One string, or a list of them.
Result<void> Read(FieldValue in, std::vector<std::string>& out);

// The reader for a field that goes straight into a member, of the record or of a struct that it derives from.
template <auto kMember, class Record>
Result<void> Into(FieldValue in, Record& record) {
  return Read(in, record.*kMember);
}

}  // namespace portent

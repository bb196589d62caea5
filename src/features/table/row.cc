#include "features/table/row.h"

#include <example.pb.h>

#include <unordered_set>

#include "base/text.h"
#include "features/table/csv.h"

namespace portent {

using Kind = Cell::Kind;

Result<Cell> ReadCell(json::value& value, const Place& place) {
  if (IsList(value) || IsObject(value)) return place.Expected("a number, a string, true or false", value);
  if (value.is_string().value()) return Cell{Kind::kString, value.get_string()};
  const std::string_view text = Spelling(value);
  PORTENT_TRY(SkipValue(value, {}));
  return Cell{text == "null"                      ? Kind::kMissing
              : text == "true" || text == "false" ? Kind::kBoolean
                                                  : Kind::kNumber,
              text};
}

void Row::Clear() {
  cells_.assign(table_.width(), {});
  key_ = {};
  kept_.clear();
}

Cell Row::Keep(Kind kind, std::string text) {
  return {kind, *kept_.emplace_back(std::make_unique<std::string>(std::move(text)))};
}

// A name that is no column's is passed over.
Result<void> Row::Assign(std::string_view name, std::span<const Cell> values, const Place& place) {
  const Column* column = table_.Find(name);
  const size_t wanted = column != nullptr ? column->size : 1;
  const bool is_null = values.size() == 1 && values[0].kind == Kind::kMissing;
  if (is_null || (name != key_name_ && (column == nullptr || !column->input))) return {};
  if (values.size() != wanted) return place[name].Reject("has {} values, but must have {}", values.size(), wanted);
  if (name == key_name_) key_ = values[0];
  if (column != nullptr) std::ranges::copy(values, &cells_[column->first]);
  return {};
}

Result<void> Row::ReadCsv(std::string_view text, const Place& place) {
  Clear();
  if (table_.is_one_text()) {
    cells_[0] = {Kind::kString, text};
    return {};
  }
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  CsvRecord record(',', cells_.size());
  if (!PORTENT_TRY(place.Blame(record.Feed(WithoutByteOrderMark(text))))) {
    return place.Reject("has a quote that is never closed");
  }
  if (record.count() != cells_.size()) {
    return place.Reject("has {} values between commas, but the model takes {}", record.count(), table_.Describe());
  }
  for (size_t i = 0; i < cells_.size(); ++i) cells_[i] = Keep(Kind::kUntyped, std::move(record.fields()[i]));
  if (const Column* column = table_.Find(key_name_)) key_ = cells_[column->first];
  return {};
}

Result<void> Row::ReadObject(json::object object, const Place& place) {
  Clear();
  std::unordered_set<std::string_view> seen;
  std::vector<Cell> values;
  for (json::field field : object) {
    const std::string_view name = field.unescaped_key();
    const Column* column = table_.Find(name);
    if (column == nullptr && name != key_name_) {
      return place.Reject("names the unknown column {}; the model takes {}", Quoted(name), table_.Describe());
    }
    if (!seen.insert(name).second) return place[name].Reject("is given twice");
    values.clear();
    if (column != nullptr && IsList(field.value())) {
      for (json::value item : field.value().get_array()) {
        if (values.size() == column->size) return place[name].Reject("has more than {} values", column->size);
        values.push_back(PORTENT_TRY(ReadCell(item, place[name])));
      }
    } else {
      values.push_back(PORTENT_TRY(ReadCell(field.value(), place[name])));
    }
    PORTENT_TRY(Assign(name, values, place));
  }
  return {};
}

Result<void> Row::ReadExample(std::string_view serialized, const Place& place) {
  Clear();
  tf::Example example;
  if (!example.ParseFromString(serialized) || !example.unknown_fields().empty()) {
    return place.Reject("is not a serialized tf.Example");
  }
  std::vector<Cell> values;
  for (const tf::NamedFeature& entry : example.features().entry()) {
    const tf::Feature& feature = entry.feature();
    const bool is_wanted = table_.Find(entry.name()) != nullptr || entry.name() == key_name_;
    if (!is_wanted || feature.kind_case() == tf::Feature::KIND_NOT_SET) continue;
    values.clear();
    for (const std::string& value : feature.bytes_list().value()) values.push_back(Keep(Kind::kString, value));
    for (const double value : feature.float_list().value())
      values.push_back(Keep(Kind::kNumber, fmt::to_string(value)));
    for (const int64_t value : feature.int64_list().value())
      values.push_back(Keep(Kind::kNumber, fmt::to_string(value)));
    PORTENT_TRY(Assign(entry.name(), values, place));
  }
  return {};
}

}  // namespace portent

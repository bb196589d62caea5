#include "features/table/row.h"

#include "base/text.h"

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
  text.reserve(text.size() + Bytes::kSlack);  // Which also puts it on the heap, where it stays as the list grows.
  return {kind, kept_.emplace_back(std::move(text))};
}

// Names nearly always come in the columns' order.
const Column* Row::Find(std::string_view name) {
  const std::vector<Column>& columns = table_.columns;
  const bool is_next = next_column_ < columns.size() && !name.empty() && columns[next_column_].name == name;
  const Column* column = is_next ? &columns[next_column_] : table_.Find(name);
  if (column != nullptr) next_column_ = column - columns.data() + 1;
  return column;
}

// A name that is no column's is passed over.
Result<void> Row::Assign(std::string_view name, const Column* column, std::span<const Cell> values,
                         const Place& place) {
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
  if (!PORTENT_TRY(place.Blame(record_.Start(WithoutByteOrderMark(text))))) {
    return place.Reject("has a quote that is never closed");
  }
  if (record_.count() != cells_.size()) {
    return place.Reject("has {} values between commas, but the model takes {}", record_.count(), table_.Describe());
  }
  for (size_t i = 0; i < cells_.size(); ++i) cells_[i] = {Kind::kUntyped, record_[i]};
  if (const Column* column = table_.Find(key_name_)) key_ = cells_[column->first];
  return {};
}

Result<void> Row::ReadObject(json::object object, const Place& place) {
  Clear();
  std::vector<bool> seen(table_.columns.size() + 1);  // The last is for a key that is no column.
  std::vector<Cell> values;
  for (json::field field : object) {
    const std::string_view name = field.unescaped_key();
    const Column* column = Find(name);
    if (column == nullptr && name != key_name_) {
      return place.Reject("names the unknown column {}; the model takes {}", Quoted(name), table_.Describe());
    }
    auto was_seen = column != nullptr ? seen[column - table_.columns.data()] : seen.back();
    if (was_seen) return place[name].Reject("is given twice");
    was_seen = true;
    values.clear();
    if (column != nullptr && IsList(field.value())) {
      for (json::value item : field.value().get_array()) {
        if (values.size() == column->size) return place[name].Reject("has more than {} values", column->size);
        values.push_back(PORTENT_TRY(ReadCell(item, place[name])));
      }
    } else {
      values.push_back(PORTENT_TRY(ReadCell(field.value(), place[name])));
    }
    PORTENT_TRY(Assign(name, column, values, place));
  }
  return {};
}

Result<void> Row::ReadExample(std::span<const Feature> features, const Place& place) {
  Clear();
  std::vector<Cell> values;
  for (const Feature& feature : features) {
    const Column* column = Find(feature.name);
    if (column == nullptr && feature.name != key_name_) continue;
    const Kind kind = feature.values.dtype == DType::kString ? Kind::kString : Kind::kNumber;
    values.clear();
    for (size_t i = 0; i < feature.values.size(); ++i) values.push_back(Keep(kind, feature.Text(i)));
    PORTENT_TRY(Assign(feature.name, column, values, place));
  }
  return {};
}

}  // namespace portent

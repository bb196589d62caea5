#include "features/table/row.h"

#include <unordered_set>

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

Result<void> Row::ReadExample(std::span<const Feature> features, const Place& place) {
  Clear();
  std::vector<Cell> values;
  for (const Feature& feature : features) {
    if (table_.Find(feature.name) == nullptr && feature.name != key_name_) continue;
    const Kind kind = feature.values.dtype == DType::kString ? Kind::kString : Kind::kNumber;
    values.clear();
    for (size_t i = 0; i < feature.values.size(); ++i) values.push_back(Keep(kind, feature.Text(i)));
    PORTENT_TRY(Assign(feature.name, values, place));
  }
  return {};
}

}  // namespace portent

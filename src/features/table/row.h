#pragma once

#include "features/table/csv.h"
#include "features/table/example.h"
#include "features/table/table.h"

namespace portent {

// The cells of one instance, from any of the forms that it comes in. They may refer to what they were read from.
class Row {
 public:
  Row(const Table& table, std::string_view key_name) : table_(table), key_name_(key_name) {}

  // Each starts afresh.
  Result<void> ReadCsv(std::string_view text, const Place& place);
  Result<void> ReadObject(json::object object, const Place& place);
  Result<void> ReadExample(std::span<const Feature> features, const Place& place);

  [[nodiscard]] std::span<const Cell> cells() const { return cells_; }
  [[nodiscard]] Cell key() const { return key_; }

 private:
  void Clear();
  const Column* Find(std::string_view name);
  Cell Keep(Cell::Kind kind, std::string text);
  Result<void> Assign(std::string_view name, const Column* column, std::span<const Cell> values, const Place& place);

  const Table& table_;
  std::string_view key_name_;
  std::vector<Cell> cells_;
  Cell key_;
  std::vector<std::string> kept_;
  size_t next_column_ = 0;
  CsvRecord record_{',', table_.width()};
};

// A scalar, or null.
Result<Cell> ReadCell(json::value& value, const Place& place);

}  // namespace portent

#pragma once

#include "features/table/csv.h"
#include "features/table/table.h"

namespace portent {

enum class DecimalMark { kUnknown, kPoint, kComma };

// What the top of a CSV file says about the rest.
struct CsvLayout {
  static constexpr size_t kNowhere = SIZE_MAX;
  static constexpr size_t kMostFields = size_t{1} << 20;

  char separator = ',';
  bool spaced = false;          // As in "a, b, c".
  size_t fields = 0;            // In each record.
  std::vector<size_t> sources;  // The field for each cell.
  size_t key_source = kNowhere;
  DecimalMark decimal = DecimalMark::kUnknown;

  [[nodiscard]] bool Fits(const CsvRecord& record) const {
    return record.count() == fields || (record.count() > fields && record.CountFilled() <= fields);
  }
};

// Makes a table's cells from the records of one file. Each thread needs a copy of its own.
class CsvRows {
 public:
  CsvRows(const Table& table, CsvLayout layout);

  Result<void> Read(std::string_view record, const Place& place);

  // Of the last record.
  [[nodiscard]] std::span<const Cell> cells() const { return cells_; }
  [[nodiscard]] Cell key() const { return key_; }

  [[nodiscard]] DecimalMark decimal() const { return layout_.decimal; }
  [[nodiscard]] bool has_numbers() const { return !numbers_.empty(); }
  [[nodiscard]] bool MaySettleDecimal(std::string_view record) const {
    return has_numbers() && decimal() == DecimalMark::kUnknown && (record.contains('.') || MayHoldComma(record));
  }

 private:
  [[nodiscard]] bool MayHoldComma(std::string_view record) const {
    return record.contains(layout_.separator == ',' ? '"' : ',');
  }
  Result<void> UsePoint(std::string_view number, const Place& place);

  CsvLayout layout_;
  std::vector<size_t> numbers_;  // The fields that the model takes as numbers.
  CsvRecord record_;
  std::vector<Cell> cells_;
  Cell key_;
  bool guessed_point_ = false;  // A number such as 1.234 came before anything told a decimal point from a grouping one.
};

}  // namespace portent

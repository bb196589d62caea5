#pragma once

#include "base/lines.h"
#include "features/table/csv.h"
#include "features/table/table.h"

namespace portent {

// Reads a table's rows from a CSV file as people save it: with any usual separator, empty rows, titles above the
// header, and columns in any order and letter case. It needs no header if its columns are the table's, in order.
class CsvFile {
 public:
  enum class Decimal { kUnknown, kPoint, kComma };

  CsvFile(Lines& lines, const Table& table, std::string_view key_name, Decimal decimal)
      : lines_(lines), table_(table), key_name_(key_name), decimal_(decimal), cells_(table.width()) {}

  // Reads up to the first row. Returns a remark on each thing that it passes over.
  Result<std::vector<std::string>> Open();

  // Returns false at the end.
  Result<bool> Next();
  [[nodiscard]] std::span<const Cell> cells() const { return cells_; }
  [[nodiscard]] Cell key() const { return key_; }
  [[nodiscard]] const std::string& where() const { return where_; }

 private:
  static constexpr size_t kNowhere = SIZE_MAX;
  static constexpr size_t kMostFields = size_t{1} << 20;

  enum class Start { kNeither, kHeader, kRow };
  Result<Start> Classify(std::string_view line, std::string_view separators);
  Result<bool> MatchHeader(std::span<std::string> names);
  bool MatchRow(std::span<std::string> values);
  void RemarkOnHeader(std::vector<std::string>& remarks);
  Result<bool> ReadRecord();
  Result<void> UsePoint(std::string& number);

  Lines& lines_;
  const Table& table_;
  std::string_view key_name_;
  Decimal decimal_;
  char separator_ = ',';
  CsvRecord record_{separator_, kMostFields};
  size_t fields_ = 0;            // In each record.
  std::vector<size_t> sources_;  // The field for each cell.
  size_t key_source_ = kNowhere;
  std::vector<Cell> cells_;
  Cell key_;
  std::string where_;
  std::string doubtful_;  // A number such as 1.234, taken before anything told a decimal point from a grouping one.
};

}  // namespace portent

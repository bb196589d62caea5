#pragma once

#include "base/lines.h"
#include "features/table/csv_rows.h"

namespace portent {

// Finds a table's records in a CSV file as people save it: with any usual separator, empty rows, titles above the
// header, and columns in any order and letter case. It needs no header if its columns are the table's, in order.
class CsvFile {
 public:
  CsvFile(Lines& lines, const Table& table, std::string_view key_name, DecimalMark decimal)
      : lines_(lines), table_(table), key_name_(key_name), layout_{.decimal = decimal} {}

  // Reads up to the first row. Returns a remark on each thing that it passes over.
  Result<std::vector<std::string>> Open();
  // Looks some way ahead for a number that shows which mark is decimal.
  Result<void> ForeseeDecimal();
  [[nodiscard]] CsvRows Rows() const { return {table_, layout_}; }

  // Valid until the next call. Empty at the end.
  Result<std::optional<std::string_view>> Next();
  // The line on which that record starts.
  [[nodiscard]] size_t number() const { return number_; }

 private:
  using Fields = std::span<const std::string_view>;

  enum class Start { kNeither, kHeader, kRow };
  Result<Start> Classify(std::string_view line, std::string_view separators);
  Result<bool> MatchHeader(Fields names);
  bool MatchRow();
  void RemarkOnHeader(std::vector<std::string>& remarks) const;
  std::string_view JoinLines(std::string_view first);

  Lines& lines_;
  const Table& table_;
  std::string_view key_name_;
  CsvLayout layout_;
  CsvRecord record_{layout_.separator, CsvLayout::kMostFields};
  std::string joined_;
  size_t number_ = 0;
};

// For a line that should be text.
Result<void> CheckUtf8(std::string_view line, const Place& place);

}  // namespace portent

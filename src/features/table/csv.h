#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// Splits one record of CSV, as RFC 4180 has it. Spaces may stand around a quoted field, and quotes inside a bare one.
class CsvRecord {
 public:
  // Fields past `most_kept` are only counted.
  CsvRecord(char separator, size_t most_kept) : separator_(separator), most_kept_(most_kept) {}

  // Returns false if the line ends inside quotes, in which case the next goes on with this record. An error's message
  // continues a sentence about the record.
  Result<bool> Feed(std::string_view line);

  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] std::span<std::string> fields() { return std::span(fields_).first(std::min(count_, most_kept_)); }

 private:
  std::string& field() { return fields_[std::min(count_ - 1, most_kept_)]; }
  void StartField(std::string_view& rest);
  void ReadQuoted(std::string_view& rest);
  void SkipSpaces(std::string_view& rest) const;

  char separator_;
  size_t most_kept_;
  std::vector<std::string> fields_;
  size_t count_ = 0;
  bool in_quotes_ = false;
};

}  // namespace portent

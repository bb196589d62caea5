#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

// Splits one record of CSV, as RFC 4180 has it. Spaces may stand around a quoted field, and quotes inside a bare one.
class CsvRecord {
 public:
  // Fields past `most_kept` are only counted. If `spaced`, the spaces before a bare field are not part of it.
  CsvRecord(char separator, size_t most_kept, bool spaced = false)
      : separator_(separator), most_kept_(most_kept), spaced_(spaced) {}

  // Each returns false if the text ends inside quotes, in which case Continue takes the next line. An error's message
  // continues a sentence about the record.
  Result<bool> Start(std::string_view text);
  Result<bool> Continue(std::string_view line);

  [[nodiscard]] char separator() const { return separator_; }
  [[nodiscard]] size_t count() const { return count_; }
  // Leaves out the blank fields at the end, which spreadsheets write.
  [[nodiscard]] size_t CountFilled() const;

  // Bytes::kSlack bytes can be read after a field.
  std::string_view operator[](size_t index) const {
    return {text_.data() + starts_[index], starts_[index + 1] - starts_[index] - 1};
  }
  [[nodiscard]] std::vector<std::string_view> Fields() const;

  // `character` is in one of the fields.
  void Overwrite(const char& character, char with) { text_.data()[&character - text_.data()] = with; }

 private:
  void SplitUnquoted(std::string_view text);
  Result<bool> ReadOn(std::string_view rest);
  bool ReadQuoted(std::string_view& rest);
  bool StartField(std::string_view& rest);
  void EndField();
  void SkipSpaces(std::string_view& rest) const;

  char separator_;
  size_t most_kept_;
  bool spaced_;
  Bytes text_;                  // The fields without their quotes, each followed by one byte.
  std::vector<size_t> starts_;  // Of each field that is kept, and of what follows the last.
  size_t count_ = 0;
};

}  // namespace portent

#pragma once

#include "features/table/csv_rows.h"
#include "formats/instances.h"

namespace portent {

enum class FileFormat {
  kJsonLines,
  kCsv,
  kText,     // An instance on each line.
  kRequest,  // {"instances": [...]}
  kImage,
  kTfRecord,
};

// One instance of a file, as it was written.
struct Record {
  std::string_view text;
  size_t number;  // Of its first line or, in a file that has no lines, of itself. From 1.
};

// Makes instances of one file's records, in any order and on any thread that has a copy of its own.
class RecordReader {
 public:
  RecordReader() = default;
  RecordReader(std::string name, FileFormat format, std::optional<CsvRows> csv, bool keys_images);

  Result<void> Add(Record record, const Limits& limits, Instances& instances);

  [[nodiscard]] FileFormat format() const { return format_; }
  [[nodiscard]] CsvRows& csv() { return *csv_; }
  // As in "rows.csv line 3". It refers to this reader.
  [[nodiscard]] Place PlaceOf(size_t number) const;

  // Hands `read` the JSON value that is all of `text`.
  Result<void> ReadJson(std::string_view text, const Place& place, const Limits& limits,
                        const std::function<Result<void>(json::value)>& read);

 private:
  Result<void> AddJson(std::string_view text, const Place& place, const Limits& limits, Instances& instances);

  std::string unit_;  // A place without its number.
  FileFormat format_ = FileFormat::kJsonLines;
  std::optional<CsvRows> csv_;
  bool keys_images_ = false;
  Bytes body_;
};

bool HoldsJson(std::string_view tf_record, bool may_be_text);

}  // namespace portent

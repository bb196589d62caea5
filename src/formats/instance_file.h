#pragma once

#include "features/table/csv_file.h"
#include "formats/record_reader.h"

namespace portent {

// Finds the records in a file, one at a time. That is quick, and leaves the real work to a RecordReader.
class InstanceFile {
 public:
  struct Options {
    std::optional<FileFormat> format;  // By default, from the first bytes, then the name, and then the model.
    DecimalMark decimal = DecimalMark::kUnknown;
    bool prefers_text = false;  // A file whose name tells nothing is taken for a .txt.
    bool keys_images = false;   // An image's key is its file's name.
    bool looks_ahead = false;   // Which a pipe may not allow.
  };

  InstanceFile(Lines& lines, const Pipeline& model, const Limits& limits, Options options)
      : lines_(lines), model_(model), limits_(limits), options_(options) {}

  // Returns a remark on each thing that is passed over.
  Result<std::vector<std::string>> Open();
  [[nodiscard]] const RecordReader& reader() const { return reader_; }

  // Valid until the next call. Empty at the end. An error other than kInternal stands for one record.
  Result<std::optional<std::string_view>> Next();
  // The last record's, as in Record.
  [[nodiscard]] size_t number() const { return csv_ ? csv_->number() : number_; }

 private:
  Result<FileFormat> ChooseFormat();
  Result<void> CheckSuitsModel();
  Result<void> SplitRequest();
  Result<std::optional<std::string_view>> NextRow();

  Lines& lines_;
  const Pipeline& model_;
  const Limits& limits_;
  Options options_;
  std::optional<CsvFile> csv_;
  RecordReader reader_;
  std::vector<std::string> listed_;  // The instances of a request, as JSON.
  size_t number_ = 0;
};

}  // namespace portent

#pragma once

#include "features/table/csv_file.h"
#include "formats/instances.h"

namespace portent {

// Reads the instances in a file, one at a time.
class InstanceFile {
 public:
  enum class Format {
    kJsonLines,
    kCsv,
    kText,     // An instance on each line.
    kRequest,  // {"instances": [...]}
    kImage,
  };
  struct Options {
    std::optional<Format> format;  // By default, from the first bytes, then the name, and then the model.
    CsvFile::Decimal decimal = CsvFile::Decimal::kUnknown;
    bool keys_images = false;  // An image's key is its file's name.
  };

  InstanceFile(Lines& lines, const Target& target, Options options)
      : lines_(lines), target_(target), options_(options) {}

  // Returns a remark on each thing that is passed over.
  Result<std::vector<std::string>> Open();

  // Returns false at the end, having added nothing.
  Result<bool> AddNext(Instances& instances);

  // The place of what was last added.
  [[nodiscard]] const std::string& where() const { return where_; }

 private:
  Result<Format> ChooseFormat();
  Result<void> AddJson(std::string_view text, Instances& instances);
  Result<void> AddLine(std::string_view line, Instances& instances);
  Result<void> SplitRequest();

  Lines& lines_;
  Target target_;
  Options options_;
  std::optional<CsvFile> csv_;
  std::vector<std::string> listed_;  // The instances of a request, as JSON.
  size_t added_ = 0;
  std::string where_;
};

}  // namespace portent

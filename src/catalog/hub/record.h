#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace portent {

inline constexpr std::string_view kRecordName = ".portent-pull.json";

// What was asked for. The last two are empty when their flags were not given.
struct PullOrigin {
  std::string repository;
  std::string file;
  std::string quantize;
  bool operator==(const PullOrigin&) const = default;
};

struct PlacedFile {
  uint64_t size = 0;
  std::string sha256;
};

// What a pull put in a model's folder, and from where. Whatever else is in the folder is the user's.
struct PullRecord {
  PullOrigin origin;
  std::string commit;
  std::string model;                           // The one of `files` that is the model.
  std::map<std::string, PlacedFile> files;     // By path in the folder.
  std::map<std::string, std::string> sources;  // The digests of what they were made from, by path in the repository.
};

// Nothing if `folder` is missing or empty. Fails if it is anything else that a pull did not make.
Result<std::optional<PullRecord>> ReadRecord(const std::filesystem::path& folder);

Result<void> WriteRecord(const std::filesystem::path& file, const PullRecord& record);

// A quick look: every file is there, and the model has its size.
bool LooksWhole(const std::filesystem::path& folder, const PullRecord& record);

// Fails if a file has changed since the pull, for it is then the user's work. Reads every file.
Result<void> CheckUnedited(const std::filesystem::path& folder, const PullRecord& record);

}  // namespace portent

#include "catalog/hub/record.h"

#include <algorithm>
#include <fstream>

#include "base/files.h"
#include "base/json_file.h"
#include "catalog/hub/digest.h"

namespace portent {

namespace fs = std::filesystem;

constexpr int kRecordVersion = 1;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PullOrigin, repository, file, quantize)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PlacedFile, size, sha256)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PullRecord, origin, commit, model, files, sources)

Result<std::optional<PullRecord>> ReadRecord(const fs::path& folder) {
  const fs::file_status status = fs::symlink_status(folder);
  if (!fs::exists(status) || (fs::is_directory(status) && fs::is_empty(folder))) return std::nullopt;
  const fs::path file = folder / kRecordName;
  if (!fs::is_directory(status) || !fs::exists(file)) {
    return Fail(Code::kInvalid, "{:?} exists and was not made by pull; move it, or choose another name with --as",
                folder.string());
  }
  const std::string source = fmt::format("{:?}", file.string());
  const std::string text = PORTENT_TRY(ReadTextFile(file));
  const Json stored = PORTENT_TRY(ParseJson(text, source));
  if (Member(stored, "version") != kRecordVersion) {
    return Fail(Code::kInvalid,
                "{} has version {}, and this Portent reads {}; upgrade, or choose another name with --as", source,
                Shown(Member(stored, "version")), kRecordVersion);
  }
  return ReadingJson(source, [&]() -> Result<std::optional<PullRecord>> { return stored.get<PullRecord>(); });
}

Result<void> WriteRecord(const fs::path& file, const PullRecord& record) {
  Json stored = record;
  stored["version"] = kRecordVersion;
  if (!(std::ofstream(file) << stored.dump(2) << '\n' << std::flush)) {
    return SystemFault("write", file);
  }
  return {};
}

bool LooksWhole(const fs::path& folder, const PullRecord& record) {
  return std::ranges::all_of(record.files, [&](const auto& entry) {
    const auto& [name, placed] = entry;
    return fs::is_regular_file(folder / name) && (name != record.model || fs::file_size(folder / name) == placed.size);
  });
}

Result<void> CheckUnedited(const fs::path& folder, const PullRecord& record) {
  for (const auto& [name, placed] : record.files) {
    const fs::path file = folder / name;
    if (!fs::exists(fs::symlink_status(file))) continue;
    if (!fs::is_regular_file(file) || PORTENT_TRY(DigestFile(file, Hash::kSha256)) != placed.sha256) {
      return Fail(Code::kInvalid, "{:?} has changed since it was pulled; move or delete it, then pull again",
                  file.string());
    }
  }
  return {};
}

}  // namespace portent

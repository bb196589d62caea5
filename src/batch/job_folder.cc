#include "batch/job_folder.h"

#include <fcntl.h>
#include <fmt/std.h>

#include <algorithm>
#include <fstream>
#include <ranges>
#include <unordered_set>

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "prediction.";
// A line of JSON about the job, and then one for each input.
constexpr const char* kJobFile = "prediction.job";

std::string InputLine(const InputFile& input) { return Dump({input.name, input.size, input.modified_ns}); }

// A lock on one byte of the file. Unlike flock's, it reaches other machines on every NFS.
bool SetLock(const Descriptor& file, size_t byte, short type, bool waits) {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1};
  return TEMP_FAILURE_RETRY(fcntl(file.get(), waits ? F_OFD_SETLKW : F_OFD_SETLK, &range)) == 0;
}

bool IsUnfinished(const fs::path& folder, size_t shards) {
  return std::ranges::any_of(std::views::iota(size_t{0}, shards),
                             [&](size_t shard) { return !fs::exists(ShardFile(folder, "results", shard, shards)); });
}

Result<Json> ReadHeader(std::istream& in, const fs::path& file) {
  std::string line;
  if (!std::getline(in, line)) return Fail(Code::kInvalid, "cannot read {:?}", file);
  return ParseStored(line, file);
}

std::unexpected<Error> RefuseFolder(const fs::path& folder, std::string_view difference) {
  return Fail(Code::kExists,
              "{:?} holds the results of another job: {}; choose another output folder, or delete that one", folder,
              difference);
}

Result<void> Begin(const BatchSpec& spec, std::span<const InputFile> inputs) {
  for (const fs::directory_entry& entry : fs::directory_iterator(spec.output)) {
    const fs::path name = entry.path().filename();
    if (name.native().starts_with(kPrefix)) return RefuseFolder(spec.output, fmt::format("it has {:?}", name));
  }
  const Json model = {
      {"name", spec.model_name}, {"file", fs::absolute(spec.model.path)}, {"sha256", spec.model_digest}};
  std::string content = Dump({{"format", kBatchFormat},
                              {"model", model},
                              {"inputs", spec.inputs},
                              {"settings", spec.settings},
                              {"shards", spec.shards}});
  for (const InputFile& input : inputs) content.append("\n").append(InputLine(input));
  return ReplaceFile(spec.output / kJobFile, content + "\n");
}

Result<void> CompareInputs(std::istream& listed, bool may_leave_out, const BatchSpec& spec,
                           std::vector<InputFile>& inputs, const Note& note) {
  std::vector<std::string> lines;
  for (std::string line; std::getline(listed, line);) lines.push_back(line);
  size_t left_out = 0;
  if (may_leave_out && inputs.size() > lines.size()) {
    const std::unordered_set<std::string_view> known(lines.begin(), lines.end());
    left_out = std::erase_if(inputs, [&](const InputFile& input) { return !known.contains(InputLine(input)); });
  }
  const auto [line, input] = std::ranges::mismatch(lines, inputs, {}, {}, InputLine);
  if (line != lines.end()) {
    const Json name = PORTENT_TRY(ParseJson(*line, kJobFile)).at(0);
    return RefuseFolder(spec.output, fmt::format("its input {} has changed, or is not in its place", Shown(name)));
  }
  if (input != inputs.end()) return RefuseFolder(spec.output, fmt::format("it did not read {:?}", input->name));
  if (left_out > 0) note(fmt::format("{} of the files came after this job began, and are not part of it", left_out));
  return {};
}

Result<void> Compare(const BatchSpec& spec, std::vector<InputFile>& inputs, const Note& note) {
  std::ifstream in(spec.output / kJobFile);
  const Json job = PORTENT_TRY(ReadHeader(in, spec.output / kJobFile));
  if (job.at("model").at("sha256") != spec.model_digest) {
    return RefuseFolder(spec.output, fmt::format("its model was {}, as it then was", Shown(job["model"].at("file"))));
  }
  if (job.at("shards") != spec.shards) {
    return RefuseFolder(spec.output, fmt::format("its number of shards is {}", Shown(job["shards"])));
  }
  for (const Json settings = spec.settings; const auto& [name, value] : settings.items()) {
    const Json& earlier = Member(job.at("settings"), name);
    if (Dump(earlier) != Dump(value))
      return RefuseFolder(spec.output, fmt::format("its {} was {}", name, Shown(earlier)));
  }
  const bool resumes =
      spec.keeps_inputs && Dump(job.at("inputs")) == Dump(spec.inputs) && IsUnfinished(spec.output, spec.shards);
  return CompareInputs(in, resumes, spec, inputs, note);
}

}  // namespace

fs::path ShardFile(const fs::path& folder, std::string_view kind, size_t shard, size_t shards) {
  return folder / fmt::format("{}{}-{:05}-of-{:05}", kPrefix, kind, shard, shards);
}

bool IsJobOutput(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  return file.filename().native().starts_with(kPrefix) &&
         fs::equivalent(fs::absolute(file).parent_path(), folder, absent);
}

Result<bool> IsStored(const fs::path& file) {
  const fs::file_status status = fs::symlink_status(file);
  if (!fs::exists(status) || fs::is_regular_file(status)) return fs::exists(status);
  return Fail(Code::kInvalid, "{:?} is not a regular file; choose another output folder", file);
}

Result<Json> ParseStored(std::string_view text, const fs::path& file) {
  Json stored = PORTENT_TRY(ParseJson(text, file.native()));
  if (Member(stored, "format") == kBatchFormat) return stored;
  return Fail(Code::kInvalid, "{:?} has format {}, and this Portent knows only {}; upgrade, or choose another folder",
              file, Shown(Member(stored, "format")), kBatchFormat);
}

std::optional<ModelFile> PinnedModel(const BatchSpec& spec) {
  std::error_code absent;
  if (!fs::is_regular_file(spec.output / kJobFile, absent)) return std::nullopt;
  std::ifstream in(spec.output / kJobFile);
  const Json job = ReadHeader(in, kJobFile).value_or(Json::object());
  const Json& model = Member(job, "model");
  if (Member(model, "name") != spec.model_name || !Member(model, "file").is_string()) return std::nullopt;
  const fs::path file = model["file"];
  if (!fs::exists(file, absent) || fs::equivalent(file, spec.model.path, absent) ||
      !IsUnfinished(spec.output, spec.shards)) {
    return std::nullopt;
  }
  return ModelFile{file, spec.model.kind};
}

Result<Descriptor> ClaimShard(const BatchSpec& spec, std::vector<InputFile>& inputs, const Note& note) {
  if (spec.roots) PORTENT_TRY(spec.roots->CheckDirect(spec.output));
  std::error_code error;
  fs::create_directories(spec.output, error);
  errno = error.value();
  if (error) return SystemFault("create", spec.output);

  // Byte 0 is for the job's file, and the rest are for its shards.
  const fs::path lock_file = spec.output / ".prediction.lock";
  Descriptor lock(lock_file, O_RDWR | O_CREAT | O_NOFOLLOW, 0666);
  if (!lock || !SetLock(lock, 0, F_WRLCK, /*waits=*/true)) return SystemFault("lock", lock_file);
  const bool has_begun = PORTENT_TRY(IsStored(spec.output / kJobFile));
  PORTENT_TRY(ReadingJson(kJobFile, [&] { return has_begun ? Compare(spec, inputs, note) : Begin(spec, inputs); }));
  SetLock(lock, 0, F_UNLCK, /*waits=*/false);

  if (SetLock(lock, 1 + spec.shard, F_WRLCK, /*waits=*/false)) return lock;
  note("another process is running this job; waiting for it");
  if (!SetLock(lock, 1 + spec.shard, F_WRLCK, /*waits=*/true)) return SystemFault("lock", lock_file);
  return lock;
}

}  // namespace portent

#include "catalog/hub/pull.h"

#include <algorithm>

#include "catalog/convert/model_config.h"
#include "catalog/hub/assemble.h"
#include "catalog/hub/names.h"
#include "catalog/hub/pooling_files.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

Result<fs::path> TargetFolder(const PullRequest& request) {
  const std::string_view repository = request.repository;
  PORTENT_TRY(CheckRepositoryName(repository));
  const std::string_view own_name = repository.substr(repository.find('/') + 1);
  const std::string_view name = request.name.empty() ? own_name : request.name;
  if (!IsPlainName(name)) {
    return Fail(Code::kInvalid, "--as is {:?}, but must be up to 128 letters, digits and ._- with no dot first", name);
  }
  return fs::absolute(request.into) / name;
}

// Whether a newer commit leaves this model as it was, as when only the model card changes.
bool SameSources(const PullRecord& record, const Listing& files, const Choice& choice) {
  const auto unchanged = [&](const auto& source) {
    const auto listed = files.find(source.first);
    return listed != files.end() && listed->second.digest == source.second;
  };
  const auto known = [&](const std::string& path) { return record.sources.contains(path); };
  const auto side_files = ChooseSideFiles(files, choice.path);
  return known(choice.path) && std::ranges::all_of(record.sources, unchanged) &&
         std::ranges::all_of(side_files | std::views::values, known);
}

Result<std::map<std::string, PlacedFile>> Inventory(const fs::path& folder) {
  std::map<std::string, PlacedFile> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    std::string sha256 = PORTENT_TRY(DigestFile(entry.path(), Hash::kSha256));
    files[entry.path().lexically_relative(folder)] = {entry.file_size(), std::move(sha256)};
  }
  return files;
}

class Puller {
 public:
  Puller(const PullRequest& request, std::optional<Quantization> quantization, fs::path target,
         const HubSettings& settings, const PullProgress& progress)
      : origin_{request.repository, request.file, quantization ? std::string(quantization->name) : ""},
        quantization_(quantization),
        target_(std::move(target)),
        hub_(settings),
        progress_(progress) {}

  Result<void> Run() {
    const std::optional<PullRecord> before = PORTENT_TRY(ReadRecord(target_));
    const Result<Revision> revision = LatestRevision(hub_, origin_.repository);
    if (!revision) {
      if (!IsOutage(revision.error()) || !Satisfies(before)) return std::unexpected(revision.error());
      progress_.note(fmt::format("offline, so keeping the copy that is already here: {}", revision.error().message));
      return {};
    }
    // A pull that was killed at its very end leaves things to clear.
    if (Satisfies(before) && before->commit == revision->commit && !Staging(target_).Exists()) return UpToDate();

    const std::unique_ptr<Staging> staging = PORTENT_TRY(Staging::Acquire(target_, progress_));
    Result<void> outcome = Update(*revision, *staging);
    // Downloads are worth keeping only if another try may succeed.
    if (outcome || outcome.error().code == Code::kRejected) staging->DiscardDownloads();
    return outcome;
  }

 private:
  // Whether the folder holds what was asked for, at some commit.
  [[nodiscard]] bool Satisfies(const std::optional<PullRecord>& record) const {
    return record && record->origin == origin_ && LooksWhole(target_, *record);
  }

  [[nodiscard]] Result<void> UpToDate() const {
    progress_.note(fmt::format("{} is up to date", origin_.repository));
    return {};
  }

  Result<Choice> Choose(Snapshot& snapshot) const {
    const Listing& files = snapshot.Files();
    if (FindCheckpoint(files) && files.contains("config.json")) PORTENT_TRY(snapshot.Fetch("config.json"));
    return ChooseModel(files, origin_.file, quantization_, CheckArchitecture(snapshot.Folder()));
  }

  Result<void> Update(const Revision& revision, const Staging& staging) {
    // The pull that held the staging before may have done the work.
    std::optional<PullRecord> before = PORTENT_TRY(ReadRecord(target_));
    if (Satisfies(before) && before->commit == revision.commit) return UpToDate();

    Listing files = PORTENT_TRY(ListFiles(hub_, revision));
    Snapshot snapshot(hub_, revision, std::move(files), staging.Downloads(revision.commit), progress_);
    const Choice choice = PORTENT_TRY(Choose(snapshot));
    if (Satisfies(before) && SameSources(*before, snapshot.Files(), choice)) {
      before->commit = revision.commit;
      PORTENT_TRY(staging.UpdateRecord(*before));
      return UpToDate();
    }
    if (before) {
      PORTENT_TRY(CheckUnedited(target_, *before));  // Installing checks too, but only after the download.
      progress_.note(fmt::format("replacing the copy pulled from {:?}", before->origin.repository));
    }

    const Quantization quantization = quantization_.value_or(kDefaultQuantization);
    const Assembled assembled = PORTENT_TRY(Assemble(snapshot, choice, quantization, staging, progress_));
    if (choice.format == ModelFormat::kOnnx)
      PORTENT_TRY(BorrowPoolingFiles(hub_, origin_.repository, staging, progress_));
    PullRecord record{.origin = origin_, .commit = revision.commit, .model = assembled.model};
    record.files = PORTENT_TRY(Inventory(staging.Assembly()));
    for (const std::string& path : assembled.sources) record.sources[path] = snapshot.Files().at(path).digest;
    return staging.Install(record);
  }

  PullOrigin origin_;
  std::optional<Quantization> quantization_;
  fs::path target_;
  HubConnection hub_;
  const PullProgress& progress_;
};

}  // namespace

Result<void> CheckRepositoryName(std::string_view repository) {
  const size_t slash = repository.find('/');
  if (slash != std::string_view::npos && IsPlainName(repository.substr(0, slash)) &&
      IsPlainName(repository.substr(slash + 1))) {
    return {};
  }
  return Fail(Code::kInvalid, "{:?} is not a repository; write it as ORG/REPO, such as Xenova/all-MiniLM-L6-v2",
              repository);
}

Result<fs::path> Pull(const PullRequest& request, const HubSettings& settings, const PullProgress& progress) try {
  fs::path target = PORTENT_TRY(TargetFolder(request));
  std::optional<Quantization> quantization;
  if (!request.quantize.empty()) quantization = PORTENT_TRY(FindQuantization(request.quantize));
  PORTENT_TRY(Puller(request, quantization, target, settings, progress).Run());
  return target;
} catch (const fs::filesystem_error& error) {
  return Fail(Code::kInternal, "cannot use {:?}: {}", error.path1().string(), error.code().message());
}

}  // namespace portent

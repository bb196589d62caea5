#include "catalog/hub/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDownloads = "downloads";

bool IsOpenAs(const fs::path& path, int descriptor) {
  struct stat named{};
  struct stat opened{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 && named.st_ino == opened.st_ino;
}

// Links rather than moves, so that the old folder stays whole until it is swapped out.
Result<void> CarryUserFiles(const fs::path& from, const PullRecord& pulled, const fs::path& to) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(from)) {
    const std::string name = entry.path().lexically_relative(from);
    if (name == kRecordName || pulled.files.contains(name)) continue;
    if (fs::is_directory(entry.symlink_status())) {
      fs::create_directory(to / name, entry.path());
    } else if (fs::exists(to / name)) {
      return Fail(Code::kInvalid,
                  "the repository now has a file that would replace your {:?}; move it, then pull again",
                  entry.path().string());
    } else {
      fs::create_hard_link(entry.path(), to / name);
    }
  }
  return {};
}

}  // namespace

Staging::Staging(const fs::path& target)
    : target_(target), folder_(target.parent_path() / fmt::format(".{}.pull", target.filename().string())) {}

Result<std::unique_ptr<Staging>> Staging::Acquire(const fs::path& target, const PullProgress& progress) {
  fs::create_directories(target.parent_path());
  // The holder of the lock may remove the folder at any point here, and then this starts again with a new one.
  while (true) {
    auto staging = std::make_unique<Staging>(target);
    const fs::path& folder = staging->folder_;
    if (mkdir(folder.c_str(), ACCESSPERMS) != 0 && errno != EEXIST) return SystemFault("create", folder);
    staging->lock_ = Descriptor(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    const int descriptor = staging->lock_.get();
    if (descriptor < 0 && errno == ENOENT) continue;
    if (descriptor < 0) return SystemFault("open", folder);
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
      progress.note(fmt::format("waiting for another pull of {}", target.filename().string()));
      if (flock(descriptor, LOCK_EX) != 0) return SystemFault("lock", folder);
    }
    if (!IsOpenAs(folder, descriptor)) continue;
    staging->held_ = true;
    fs::remove_all(staging->Scratch());
    fs::create_directories(staging->Assembly());
    return staging;
  }
}

Staging::~Staging() {
  if (held_) {
    std::error_code ignored;  // The next pull clears what is left.
    fs::remove_all(Scratch(), ignored);
    fs::remove(folder_, ignored);  // Only if it holds no downloads.
  }
}

fs::path Staging::Downloads(const std::string& commit) const {
  fs::path downloads = folder_ / kDownloads / commit;
  if (!fs::exists(downloads)) DiscardDownloads();
  return downloads;
}

void Staging::DiscardDownloads() const { fs::remove_all(folder_ / kDownloads); }

Result<void> Staging::Install(const PullRecord& record) const {
  const fs::path assembly = Assembly();
  PORTENT_TRY(WriteRecord(assembly / kRecordName, record));
  PORTENT_TRY(SyncTree(assembly));
  // Read again, since the user may have been at work during the download.
  if (const std::optional<PullRecord> previous = PORTENT_TRY(ReadRecord(target_))) {
    PORTENT_TRY(CheckUnedited(target_, *previous));
    PORTENT_TRY(CarryUserFiles(target_, *previous, assembly));
    PORTENT_TRY(SyncTree(assembly));
    if (renameat2(AT_FDCWD, assembly.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
      if (errno != EINVAL) return SystemFault("replace", target_);
      return Fail(Code::kInternal, "this file system cannot swap two folders; move {:?} away, then pull again",
                  target_.string());
    }
  } else {
    fs::rename(assembly, target_);
  }
  return Sync(target_.parent_path());
}

Result<void> Staging::UpdateRecord(const PullRecord& record) const {
  const fs::path file = Scratch() / kRecordName;
  PORTENT_TRY(WriteRecord(file, record));
  PORTENT_TRY(Sync(file));
  fs::rename(file, target_ / kRecordName);
  return Sync(target_);
}

}  // namespace portent

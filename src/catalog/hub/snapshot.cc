#include "catalog/hub/snapshot.h"

#include <fstream>

#include "base/files.h"
#include "catalog/hub/names.h"

namespace portent {

namespace fs = std::filesystem;

Snapshot::Snapshot(HubConnection& hub, Revision revision, Listing files, fs::path folder, const PullProgress& progress)
    : hub_(hub),
      revision_(std::move(revision)),
      files_(std::move(files)),
      folder_(std::move(folder)),
      progress_(progress) {}

Result<fs::path> Snapshot::Fetch(const std::string& path) {
  if (!IsContainedPath(path)) return Fail(Code::kRejected, "the repository names the unsafe path {:?}", path);
  const auto listed = files_.find(path);
  if (listed == files_.end()) return Fail(Code::kRejected, "the model needs {:?}, which the repository lacks", path);
  const RemoteFile& remote = listed->second;
  fs::path file = folder_ / path;
  if (verified_.contains(path)) return file;

  fs::create_directories(file.parent_path());
  const bool resumed = fs::exists(file);
  PORTENT_TRY(Download(path, remote));
  const std::string digest = PORTENT_TRY(DigestFile(file, remote.hash));
  if (digest == remote.digest) {
    verified_.insert(path);
    return file;
  }
  fs::remove(file);
  if (resumed) return Fetch(path);  // What an earlier run left may be damaged.
  return Fail(Code::kInternal, "{:?} arrived with the hash {}, but the hub lists {:?}; it was discarded, so try again",
              path, digest, remote.digest);
}

// Keeps trying for as long as the tries get further.
Result<void> Snapshot::Download(const std::string& path, const RemoteFile& remote) {
  const fs::path file = folder_ / path;
  if (!std::ofstream(file, std::ios::app)) {
    return SystemFault("create", file);
  }
  uint64_t furthest = fs::file_size(file);
  if (furthest > 0 && furthest < remote.size) progress_.note(fmt::format("resuming {:?} at byte {}", path, furthest));
  for (int failures = 0; fs::file_size(file) < remote.size;) {
    const Result<void> outcome = Continue(path, remote);
    if (outcome) break;
    const uint64_t size = fs::file_size(file);
    failures = size > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, size);
    if (!IsOutage(outcome.error()) || !hub_.WaitToRetry(failures)) return outcome;
  }
  return {};
}

// One request for the rest of the file.
Result<void> Snapshot::Continue(const std::string& path, const RemoteFile& remote) {
  const fs::path file = folder_ / path;
  const std::string step = fmt::format("downloading {:?}", path);
  uint64_t held = fs::file_size(file);
  std::fstream out(file, std::ios::in | std::ios::out | std::ios::binary);
  PORTENT_TRY(hub_.Get(FileUrl(hub_, revision_, path), held, [&](uint64_t at, std::string_view bytes) -> Result<void> {
    if (at > held || at + bytes.size() > remote.size) {
      return Fail(Code::kRejected, "the hub sent bytes that are not among the {} it lists for {:?}", remote.size, path);
    }
    // Writing in place serves a server that ignores Range, too.
    if (!(out.seekp(static_cast<std::streamoff>(at)) << bytes).flush()) {
      return SystemFault("write", file);
    }
    held = std::max(held, at + bytes.size());
    progress_.advance(step, at + bytes.size(), remote.size);
    return {};
  }));
  if (held < remote.size) return Fail(Code::kBusy, "{:?} ended at byte {} of {}; try again", path, held, remote.size);
  return {};
}

}  // namespace portent

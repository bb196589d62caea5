#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/magic.h>
#include <sys/vfs.h>
#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>

namespace portent {

namespace fs = std::filesystem;

Descriptor::Descriptor(const fs::path& path, int flags, unsigned mode)
    : number_(open(path.c_str(), flags | O_CLOEXEC, mode)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::unexpected<Error> SystemFault(std::string_view action, const fs::path& path) {
  const int cause = errno;
  return Fail(cause == ENOSPC || cause == EDQUOT ? Code::kUnavailable : Code::kInternal, "cannot {} {:?}: {}", action,
              path.string(), std::strerror(cause));
}

Result<Bytes> ReadWholeFile(const fs::path& file) {
  std::error_code error;
  if (fs::is_other(file, error)) return Fail(Code::kInvalid, "{:?} is not a regular file", file.string());
  const size_t size = fs::file_size(file, error);
  if (error) return Fail(Code::kInvalid, "cannot read {:?}: {}", file.string(), error.message());
  Bytes content;
  if (!std::ifstream(file, std::ios::binary).read(content.Reserve(size), static_cast<std::streamsize>(size))) {
    return Fail(Code::kInvalid, "cannot read all of {:?}", file.string());
  }
  content.Commit(size);
  return content;
}

Result<void> WriteAll(const Descriptor& file, std::string_view bytes, const fs::path& name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), bytes.data(), bytes.size()));
    if (written < 0) return SystemFault("write", name);
    bytes.remove_prefix(written);
  }
  return {};
}

Result<void> ReplaceFile(const fs::path& file, std::string_view content) {
  const fs::path draft = file.parent_path() / ("." + file.filename().native() + ".new");
  const Descriptor out(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK, 0666);
  if (!out) return SystemFault("write", file);
  PORTENT_TRY(WriteAll(out, content, file));
  if (fsync(out.get()) != 0 || std::rename(draft.c_str(), file.c_str()) != 0) return SystemFault("write", file);
  return Sync(file.parent_path());
}

Result<void> Sync(const fs::path& path) {
  const Descriptor file(path, O_RDONLY);
  if (!file || fsync(file.get()) != 0) return SystemFault("sync", path);
  return {};
}

Result<void> SyncTree(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_symlink() && (entry.is_regular_file() || entry.is_directory())) PORTENT_TRY(Sync(entry.path()));
  }
  return Sync(folder);
}

FileMark MarkOf(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0) return {};
  return {facts.st_ino, facts.st_size, facts.st_ctim.tv_sec * 1'000'000'000 + facts.st_ctim.tv_nsec};
}

// The kernel refuses a read lease while anyone can write.
bool IsOpenForWriting(const fs::path& file) {
  const Descriptor probe(file, O_RDONLY | O_NONBLOCK);
  // A writer that turns up during the lease raises a signal here: SIGIO would be fatal, and SIGURG is ignored.
  if (!probe || fcntl(probe.get(), F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(probe.get(), F_SETLEASE, F_RDLCK) == 0) return false;
  if (errno != EAGAIN) return false;
  // NFS and SMB refuse for reasons of their own.
  constexpr uint32_t kRemote[] = {NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, 0xFF534D42, 0xFE534D42};
  struct statfs system{};
  return fstatfs(probe.get(), &system) == 0 && !std::ranges::contains(kRemote, static_cast<uint32_t>(system.f_type));
}

}  // namespace portent

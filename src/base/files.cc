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

Descriptor::Descriptor(const fs::path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0600)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::unexpected<Error> SystemFault(std::string_view action, const fs::path& path) {
  const char* reason = std::strerror(errno);
  return Fail(Code::kInternal, "cannot {} {:?}: {}", action, path.string(), reason);
}

Result<Bytes> ReadWholeFile(const fs::path& file) {
  std::error_code error;
  const size_t size = fs::file_size(file, error);
  if (error) return Fail(Code::kInvalid, "cannot read {:?}: {}", file.string(), error.message());
  Bytes content;
  if (!std::ifstream(file, std::ios::binary).read(content.Reserve(size), static_cast<std::streamsize>(size))) {
    return Fail(Code::kInvalid, "cannot read all of {:?}", file.string());
  }
  content.Commit(size);
  return content;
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

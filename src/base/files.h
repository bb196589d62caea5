#pragma once

#include <filesystem>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

// Owns a file descriptor, which is negative if opening failed.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const std::filesystem::path& path, int flags, unsigned mode = 0600);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// The error that errno stands for: kUnavailable for a full disk, and otherwise kInternal.
std::unexpected<Error> SystemFault(std::string_view action, const std::filesystem::path& path);

// A regular file.
Result<Bytes> ReadWholeFile(const std::filesystem::path& file);

Result<void> WriteAll(const Descriptor& file, std::string_view bytes, const std::filesystem::path& name);

// After a crash the file is either as it was or whole. One writer at a time.
Result<void> ReplaceFile(const std::filesystem::path& file, std::string_view content);

// Each returns once the disk has it. SyncTree throws filesystem_error if it cannot list a folder.
Result<void> Sync(const std::filesystem::path& path);
Result<void> SyncTree(const std::filesystem::path& folder);

// What changes whenever a file does. All zero if there is no such file.
struct FileMark {
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t changed_ns = 0;  // Since 1970.

  bool operator==(const FileMark&) const = default;
};
FileMark MarkOf(const std::filesystem::path& file);

// False when it can't be told, as for another user's file or on a network file system.
bool IsOpenForWriting(const std::filesystem::path& file);

}  // namespace portent

#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"
#include "base/gunzip.h"

namespace portent {

// Reads a file or a pipe a line at a time, in little memory. A line may end in LF, CRLF or CR. A gzipped file is
// inflated on the way. After an error other than kInternal, reading can go on.
class Lines {
 public:
  // `descriptor` stays the caller's. `name` is for messages.
  Lines(int descriptor, std::string name, size_t longest);

  // Valid until the next call, without its ending or a byte-order mark. Empty at the end.
  Result<std::optional<std::string_view>> Next();

  // What hasn't been read yet: at least `count` bytes of it, if there are so many.
  Result<std::string_view> Peek(size_t count);
  Result<std::string_view> PeekAll();
  void Skip(size_t peeked) { at_.offset += peeked; }
  // For when Peek has come up short. Fails, once, if that was not the file's true end.
  Result<void> CheckEnd();

  // Whether Next may have to wait for a writer.
  [[nodiscard]] bool MayWait() const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] size_t longest() const { return longest_; }
  [[nodiscard]] const std::optional<Gunzip>& gzip() const { return gzip_; }
  // The bytes that have been read, after inflating, and roughly how many that is in the file.
  [[nodiscard]] uint64_t offset() const { return at_.offset; }
  [[nodiscard]] uint64_t StoredOffset() const;
  // The last line's number, and its place, as in "rows.csv line 3".
  [[nodiscard]] size_t number() const { return at_.number; }
  [[nodiscard]] std::string Where() const { return fmt::format("{} line {}", name_, at_.number); }

  class Bookmark;

 private:
  struct Position {
    uint64_t offset = 0;
    size_t number = 0;
    bool after_return = false;
    bool in_long_line = false;
    bool past_damage = false;
  };

  [[nodiscard]] std::string_view unread() const { return buffer_.view().substr(at_.offset - dropped_); }
  Result<void> ReadMore();
  Result<size_t> MeasureLine();
  void PassLine(size_t size);

  int descriptor_;
  std::optional<Gunzip> gzip_;
  std::string name_;
  size_t longest_;
  Bytes buffer_;
  uint64_t dropped_ = 0;  // The offset at which the buffer starts.
  uint64_t kept_from_ = UINT64_MAX;
  Position at_;
  bool ended_ = false;
};

// A place to come back to. All that is read while it lives stays in memory.
class Lines::Bookmark {
 public:
  explicit Bookmark(Lines& lines)
      : lines_(lines),
        at_(lines.at_),
        kept_before_(std::exchange(lines.kept_from_, std::min(lines.kept_from_, at_.offset))) {}
  ~Bookmark() { lines_.kept_from_ = kept_before_; }
  Bookmark(const Bookmark&) = delete;
  Bookmark& operator=(const Bookmark&) = delete;

  void GoBack() const { lines_.at_ = at_; }

 private:
  Lines& lines_;
  Position at_;
  uint64_t kept_before_;
};

}  // namespace portent

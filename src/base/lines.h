#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

// Reads a file or a pipe a line at a time, in little memory. A line may end in LF, CRLF or CR.
class Lines {
 public:
  // `descriptor` stays the caller's. `name` is for messages.
  Lines(int descriptor, std::string name, size_t longest)
      : descriptor_(descriptor), name_(std::move(name)), longest_(longest) {}

  // Valid until the next call, without its ending or a byte-order mark. It must be UTF-8. Empty at the end.
  Result<std::optional<std::string_view>> Next();
  // Makes Next give its last line again.
  void Unread() { repeats_ = true; }

  // What hasn't been read yet: at least `count` bytes of it, if there are so many.
  Result<std::string_view> Peek(size_t count);
  Result<std::string_view> PeekAll();

  // Whether Next may have to wait for a writer.
  [[nodiscard]] bool MayWait() const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] size_t longest() const { return longest_; }
  // The last line's place, as in "rows.csv line 3".
  [[nodiscard]] std::string Where() const { return fmt::format("{} line {}", name_, number_); }

 private:
  [[nodiscard]] std::string_view unread() const { return buffer_.view().substr(used_); }

  int descriptor_;
  std::string name_;
  size_t longest_;
  Bytes buffer_;
  size_t used_ = 0;
  size_t number_ = 0;
  std::string_view line_;
  bool after_return_ = false;
  bool repeats_ = false;
  bool ended_ = false;
};

}  // namespace portent

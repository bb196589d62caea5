#include "base/lines.h"

#include <poll.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace portent {

Result<std::string_view> Lines::Peek(size_t count) {
  constexpr size_t kAtOnce = size_t{1} << 16;
  if (unread().size() < count && used_ > 0) buffer_ = Bytes(buffer_.view().substr(std::exchange(used_, 0)));
  while (unread().size() < count && !ended_) {
    const ssize_t size = read(descriptor_, buffer_.Reserve(kAtOnce), kAtOnce);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return SystemFault("read", name_);
    buffer_.Commit(size);
    ended_ = size == 0;
  }
  return unread();
}

Result<std::string_view> Lines::PeekAll() {
  if (PORTENT_TRY(Peek(longest_ + 1)).size() <= longest_) return unread();
  return Fail(Code::kTooLarge, "{} is past the limit of {} bytes", name_, longest_);
}

Result<std::optional<std::string_view>> Lines::Next() {
  if (std::exchange(repeats_, false)) return line_;
  if (std::exchange(after_return_, false) && PORTENT_TRY(Peek(1)).starts_with('\n')) ++used_;
  size_t size = 0;
  for (std::string_view text; (text = PORTENT_TRY(Peek(size + 1))).size() > size;) {
    size = std::find_if(text.begin() + size, text.end(), [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
    if (size < text.size() || size > longest_) break;
  }
  if (unread().empty()) return std::nullopt;
  ++number_;
  if (size > longest_) return Fail(Code::kTooLarge, "{} is past the limit of {} bytes", Where(), longest_);
  line_ = unread().substr(0, size);
  after_return_ = unread().substr(size).starts_with('\r');
  used_ += std::min(size + 1, unread().size());
  if (number_ == 1) line_ = WithoutByteOrderMark(line_);
  if (!IsUtf8(line_)) return Fail(Code::kInvalid, "{} is not UTF-8; save the file as UTF-8", Where());
  return line_;
}

bool Lines::MayWait() const {
  pollfd wanted{.fd = descriptor_, .events = POLLIN};
  return unread().size() <= 1 && poll(&wanted, 1, 0) == 0;
}

}  // namespace portent

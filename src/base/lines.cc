#include "base/lines.h"

#include <poll.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace portent {
namespace {

constexpr size_t kAtOnce = size_t{1} << 16;

// Two searches by the library beat one by hand. Going in strides keeps the first from running on in a file of CRs.
size_t FindEnding(std::string_view text, size_t from) {
  constexpr size_t kStride = 1024;
  for (; from < text.size(); from += kStride) {
    const std::string_view stride = text.substr(from, kStride);
    const size_t feed = stride.find('\n');
    const size_t ending = std::min(feed, stride.substr(0, feed).find('\r'));
    if (ending != std::string_view::npos) return from + ending;
  }
  return text.size();
}

}  // namespace

Lines::Lines(int descriptor, std::string name, size_t longest)
    : descriptor_(descriptor), name_(std::move(name)), longest_(longest) {
  if (Gunzip::IsGzipped(descriptor)) gzip_.emplace(descriptor);
}

Result<void> Lines::ReadMore() {
  if (const size_t spent = std::min(at_.offset, kept_from_) - dropped_; spent > 0) {
    std::memmove(buffer_.data(), buffer_.data() + spent, buffer_.size() - spent);
    buffer_.DropLast(spent);
    dropped_ += spent;
  }
  char* end = buffer_.Reserve(kAtOnce);
  const ssize_t size = gzip_ ? gzip_->Read({end, kAtOnce}) : TEMP_FAILURE_RETRY(read(descriptor_, end, kAtOnce));
  if (size < 0) return SystemFault("read", name_);
  buffer_.Commit(size);
  ended_ = size == 0;
  return {};
}

Result<std::string_view> Lines::Peek(size_t count) {
  while (unread().size() < count && !ended_) PORTENT_TRY(ReadMore());
  return unread();
}

Result<std::string_view> Lines::PeekAll() {
  if (PORTENT_TRY(Peek(longest_ + 1)).size() <= longest_) return CheckEnd().transform([&] { return unread(); });
  return Fail(Code::kTooLarge, "{} is past the limit of {} bytes", name_, longest_);
}

Result<void> Lines::CheckEnd() {
  if (!gzip_ || gzip_->damage() == Gunzip::Damage::kNone || std::exchange(at_.past_damage, true)) return {};
  Skip(unread().size());  // Part of a record could pass for all of one.
  ++at_.number;
  if (gzip_->damage() == Gunzip::Damage::kCorrupt) {
    return Fail(Code::kRejected, "{} is corrupt gzip data, and none of it can be trusted; get a sound copy", name_);
  }
  return Fail(Code::kRejected, "the rest of {} cannot be read: its gzip data is cut short; get a whole copy", name_);
}

// Up to the line's ending, or the end of the file, or somewhere past the limit.
Result<size_t> Lines::MeasureLine() {
  size_t size = FindEnding(unread(), 0);
  while (size == unread().size() && size <= longest_ && !ended_) {
    PORTENT_TRY(ReadMore());
    size = FindEnding(unread(), size);
  }
  if (size == unread().size() && ended_) PORTENT_TRY(CheckEnd());
  return size;
}

void Lines::PassLine(size_t size) {
  const std::string_view after = unread().substr(size);
  at_.after_return = after.starts_with('\r');
  at_.in_long_line = after.empty() && !ended_;
  Skip(after.empty() ? size : size + 1);
}

Result<std::optional<std::string_view>> Lines::Next() {
  while (at_.in_long_line && !PORTENT_TRY(Peek(1)).empty()) PassLine(FindEnding(unread(), 0));
  if (std::exchange(at_.after_return, false) && PORTENT_TRY(Peek(1)).starts_with('\n')) Skip(1);
  const size_t size = PORTENT_TRY(MeasureLine());
  if (unread().empty()) return std::nullopt;
  const std::string_view line = unread().substr(0, size);
  PassLine(size);
  ++at_.number;
  if (size > longest_) return Fail(Code::kTooLarge, "{} is past the limit of {} bytes", Where(), longest_);
  return at_.number == 1 ? WithoutByteOrderMark(line) : line;
}

bool Lines::MayWait() const {
  pollfd wanted{.fd = descriptor_, .events = POLLIN};
  return unread().size() <= 1 && poll(&wanted, 1, 0) == 0;
}

uint64_t Lines::StoredOffset() const { return gzip_ ? gzip_->consumed() : at_.offset; }

}  // namespace portent

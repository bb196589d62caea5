#include "base/lines.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define WITH_GZFILEOP
#include <zlib-ng.h>

#include "base/files.h"
#include "base/text.h"

namespace portent {
namespace {

constexpr size_t kAtOnce = size_t{1} << 16;

// A pipe never is, since looking would take its bytes.
bool IsGzipped(int descriptor) {
  char magic[3];
  return pread(descriptor, magic, sizeof magic, lseek(descriptor, 0, SEEK_CUR)) == sizeof magic &&
         std::string_view(magic, sizeof magic) == "\x1f\x8b\x08";
}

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
    : descriptor_(descriptor),
      gzip_(IsGzipped(descriptor) ? zng_gzdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "rb") : nullptr, zng_gzclose),
      name_(std::move(name)),
      longest_(longest) {
  if (gzip_) zng_gzbuffer(gzip_.get(), kAtOnce / 2);  // Small enough that it inflates straight into ours.
}

Result<void> Lines::ReadMore() {
  if (const size_t spent = std::min(at_.offset, kept_from_) - dropped_; spent > 0) {
    std::memmove(buffer_.data(), buffer_.data() + spent, buffer_.size() - spent);
    buffer_.DropLast(spent);
    dropped_ += spent;
  }
  char* end = buffer_.Reserve(kAtOnce);
  ssize_t size = gzip_ ? zng_gzread(gzip_.get(), end, kAtOnce) : TEMP_FAILURE_RETRY(read(descriptor_, end, kAtOnce));
  if (gzip_ && size <= 0) {
    int32_t status = Z_OK;
    zng_gzerror(gzip_.get(), &status);
    if (status == Z_BUF_ERROR || status == Z_DATA_ERROR) {
      damage_ = status == Z_BUF_ERROR ? "is cut short" : "is corrupt, here or above";
      size = 0;
    }
  }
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
  if (damage_.empty() || std::exchange(at_.past_damage, true)) return {};
  Skip(unread().size());  // Part of a record could pass for all of one.
  ++at_.number;
  return Fail(Code::kRejected, "the rest of {} cannot be read: its gzip data {}; get a whole copy", name_, damage_);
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

uint64_t Lines::StoredOffset() const { return gzip_ ? zng_gzoffset(gzip_.get()) : at_.offset; }

}  // namespace portent

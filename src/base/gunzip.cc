#include "base/gunzip.h"

#include <unistd.h>
#include <zlib-ng.h>

namespace portent {

bool Gunzip::IsGzipped(int descriptor) {
  char magic[3];
  return pread(descriptor, magic, sizeof magic, lseek(descriptor, 0, SEEK_CUR)) == sizeof magic &&
         std::string_view(magic, sizeof magic) == "\x1f\x8b\x08";
}

Gunzip::Gunzip(int descriptor)
    : descriptor_(descriptor), stream_(std::make_unique<zng_stream>()), input_(size_t{1} << 16, '\0') {
  constexpr int kGzipHeader = 16;
  if (zng_inflateInit2(stream_.get(), MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
}

Gunzip::~Gunzip() { zng_inflateEnd(stream_.get()); }

ssize_t Gunzip::Read(std::span<char> out) {
  zng_stream& stream = *stream_;
  stream.next_out = reinterpret_cast<uint8_t*>(out.data());
  stream.avail_out = static_cast<uint32_t>(out.size());
  while (stream.avail_out > 0 && damage_ == Damage::kNone) {
    if (stream.avail_in == 0) {
      const ssize_t size = TEMP_FAILURE_RETRY(read(descriptor_, input_.data(), input_.size()));
      if (size < 0) return size;
      if (size == 0 && !in_member_) break;
      stream.next_in = reinterpret_cast<const uint8_t*>(input_.data());
      stream.avail_in = static_cast<uint32_t>(size);
      read_ += size;
    }
    if (!in_member_ && *stream.next_in == 0) {  // Padding, as tar and tapes leave.
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    const int status = zng_inflate(&stream, Z_NO_FLUSH);
    in_member_ = status != Z_STREAM_END;
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) {
      zng_inflateReset(&stream);
    } else if (status != Z_OK) {
      damage_ = status == Z_BUF_ERROR ? Damage::kCutShort : Damage::kCorrupt;
    }
  }
  return std::ssize(out) - stream.avail_out;
}

uint64_t Gunzip::consumed() const { return read_ - stream_->avail_in; }

}  // namespace portent

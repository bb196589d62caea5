#include "formats/compression.h"

#include <zlib-ng.h>

#include <memory>

#include "base/limits.h"

namespace portent {
namespace {

constexpr int kGzipHeader = 16;
constexpr int kEitherHeader = 32;
constexpr size_t kStep = 256 * kKiB;

// Runs `step` on the next part of the input, with room for more output. zlib counts in 32 bits.
template <class Step>
int Advance(zng_stream& stream, std::string_view& input, Bytes& output, Step step) {
  const size_t given = std::min(input.size(), kStep);
  stream.next_in = reinterpret_cast<const uint8_t*>(input.data());
  stream.avail_in = static_cast<uint32_t>(given);
  const size_t room = std::clamp(output.size(), 8 * kKiB, kStep);  // A small body should stay a small request.
  stream.next_out = reinterpret_cast<uint8_t*>(output.Reserve(room));
  stream.avail_out = static_cast<uint32_t>(room);
  const int status = step(given == input.size());
  input.remove_prefix(given - stream.avail_in);
  output.Commit(room - stream.avail_out);
  return status;
}

}  // namespace

Result<Bytes> Inflate(std::string_view compressed, size_t most_bytes) {
  zng_stream stream{};
  if (zng_inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<zng_stream, int (*)(zng_stream*)> owner(&stream, zng_inflateEnd);
  Bytes plain;
  while (true) {
    const int status =
        Advance(stream, compressed, plain, [&](bool /*last*/) { return zng_inflate(&stream, Z_NO_FLUSH); });
    if (plain.size() > most_bytes) {
      return Fail(Code::kTooLarge, "the body inflates to more than {} bytes; split the request, or raise --max-body-mb",
                  most_bytes);
    }
    if (status == Z_STREAM_END && compressed.empty()) return plain;
    if (status == Z_STREAM_END) {
      zng_inflateReset(&stream);  // A gzip file may be several, end to end.
    } else if (status != Z_OK) {
      return Fail(Code::kInvalid, "the body is not compressed as its Content-Encoding says: {}",
                  stream.msg != nullptr ? stream.msg : "it is cut short");
    }
  }
}

Bytes Deflate(std::string_view plain, Coding coding) {
  constexpr int kDefaultMemoryLevel = 8;
  zng_stream stream{};
  if (zng_deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + (coding == Coding::kGzip ? kGzipHeader : 0),
                       kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<zng_stream, int (*)(zng_stream*)> owner(&stream, zng_deflateEnd);
  Bytes compressed;
  const auto step = [&](bool last) { return zng_deflate(&stream, last ? Z_FINISH : Z_NO_FLUSH); };
  while (Advance(stream, plain, compressed, step) == Z_OK) continue;
  return compressed;
}

}  // namespace portent

#include "formats/tf_record.h"

#include <absl/crc/crc32c.h>

#include <bit>

namespace portent {
namespace {

constexpr size_t kChecksum = sizeof(uint32_t);
constexpr size_t kHeader = sizeof(uint64_t) + kChecksum;

template <class T>
T LittleEndian(std::string_view bytes) {
  static_assert(std::endian::native == std::endian::little);
  T value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

bool EndsWithItsChecksum(std::string_view bytes) {
  constexpr uint32_t kMask = 0xA282'EAD8;
  const size_t size = bytes.size() - kChecksum;
  const auto sum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes.substr(0, size)));
  return std::rotr(sum, 15) + kMask == LittleEndian<uint32_t>(bytes.substr(size));
}

Result<void> SkipToNextRecord(Lines& file) {
  do {
    file.Skip(1);
  } while (!PORTENT_TRY(file.Peek(kHeader)).empty() && !StartsTfRecord(*file.Peek(0)));
  return {};
}

}  // namespace

bool StartsTfRecord(std::string_view bytes) {
  return bytes.size() >= kHeader && EndsWithItsChecksum(bytes.substr(0, kHeader));
}

Result<std::optional<std::string_view>> NextTfRecord(Lines& file, const Place& place) {
  const std::string_view header = PORTENT_TRY(file.Peek(kHeader));
  if (header.size() < kHeader) PORTENT_TRY(file.CheckEnd());
  if (header.empty()) return std::nullopt;
  if (!StartsTfRecord(header)) {
    const uint64_t start = file.offset();
    PORTENT_TRY(SkipToNextRecord(file));
    return place.Reject("is damaged: the {} bytes from byte {} are not a TFRecord, and may have been several",
                        file.offset() - start, start);
  }
  const auto size = LittleEndian<uint64_t>(header);
  if (size > file.longest()) {
    PORTENT_TRY(SkipToNextRecord(file));
    return place.Reject("is past the limit of {} bytes", file.longest());
  }
  const std::string_view rest = PORTENT_TRY(file.Peek(kHeader + size + kChecksum)).substr(kHeader, size + kChecksum);
  if (rest.size() < size + kChecksum) PORTENT_TRY(file.CheckEnd());
  if (rest.size() < size + kChecksum || !EndsWithItsChecksum(rest)) {
    PORTENT_TRY(SkipToNextRecord(file));  // Not by its length, since it may have lost bytes.
    return place.Reject("is damaged or cut short: it does not match its checksum");
  }
  file.Skip(kHeader + rest.size());
  return rest.substr(0, size);
}

}  // namespace portent

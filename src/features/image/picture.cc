#include "features/image/picture.h"

#include <sys/mman.h>

#include "features/image/decoders.h"

namespace portent {

Picture::Picture(size_t across, size_t down) : width(across), height(down) {
  const size_t size = width * height * kPixelBytes;
  char* start = pixels.Reserve(size);
  pixels.Commit(size);
  // Faulting a photograph in by small pages takes a quarter as long as decoding it.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t to_boundary = -reinterpret_cast<uintptr_t>(start) % kHugePage;
  if (size > 4 * kHugePage) madvise(start + to_boundary, size - to_boundary, MADV_HUGEPAGE);
}

std::string_view ImageKind(std::string_view file) {
  using namespace std::string_view_literals;
  struct Mark {
    size_t offset;
    std::string_view bytes, kind;
  };
  constexpr Mark kMarks[] = {{0, "\xFF\xD8\xFF", "JPEG"}, {0, "\x89PNG", "PNG"},  {8, "WEBP", "WebP"},
                             {0, "GIF8", "GIF"},          {0, "II*\0"sv, "TIFF"}, {0, "MM\0*"sv, "TIFF"},
                             {4, "ftypheic", "HEIC"},     {4, "ftypavif", "AVIF"}};
  for (const Mark& mark : kMarks) {
    if (mark.kind == "WebP" && !file.starts_with("RIFF")) continue;
    if (file.substr(std::min(mark.offset, file.size())).starts_with(mark.bytes)) return mark.kind;
  }
  return {};
}

Result<void> CheckImageSize(size_t width, size_t height, size_t max_pixels) {
  constexpr size_t kLongestSide = 65'535;
  if (width * height <= max_pixels && std::max(width, height) <= kLongestSide) return {};
  return Fail(Code::kTooLarge, "has {} by {} pixels, but may have {} in all and {} on a side; make it smaller", width,
              height, max_pixels, kLongestSide);
}

int ExifOrientation(std::string_view exif) {
  constexpr std::string_view kPreamble("Exif\0\0", 6);
  if (exif.starts_with(kPreamble)) exif.remove_prefix(kPreamble.size());
  const auto number = [&](size_t at, size_t size) {
    size_t value = 0;
    for (size_t i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (exif.starts_with("II") ? size - 1 - i : i)]);
    }
    return value;
  };
  constexpr size_t kEntrySize = 12;
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kLongType = 4;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t orientation = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    if (orientation >= 1 && orientation <= 8) return static_cast<int>(orientation);
  }
  return 1;
}

Result<Picture> DecodeImage(std::string_view file, size_t max_pixels) {
  const std::string_view kind = ImageKind(file);
  try {
    if (kind == "JPEG") return DecodeJpeg(file, max_pixels);
    if (kind == "PNG") return DecodePng(file, max_pixels);
    if (kind == "WebP") return DecodeWebp(file, max_pixels);
  } catch (const std::runtime_error& error) {
    return Fail(Code::kRejected, "is a {} that cannot be read: {}", kind, error.what());
  }
  if (kind.empty()) return Fail(Code::kRejected, "is not a JPEG, PNG or WebP image");
  return Fail(Code::kRejected, "is in the {} format; save it as JPEG, PNG or WebP", kind);
}

}  // namespace portent

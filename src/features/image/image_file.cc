#include "features/image/image_file.h"

#include <fmt/format.h>

#include "features/image/decoders.h"

namespace portent {
namespace {

class DecodedFile final : public ImageFile {
 public:
  explicit DecodedFile(Decoded decoded) : picture_(std::move(decoded.picture)) {
    width = picture_.width;
    height = picture_.height;
    orientation = decoded.orientation;
  }

  void ReadRow(Stretch wanted, uint8_t* row) override {
    std::ranges::copy(wanted.In(picture_.Row(next_++)), wanted.In(row).begin());
  }

 private:
  Picture picture_;
  size_t next_ = 0;
};

}  // namespace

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

void CheckImageSize(size_t width, size_t height, size_t max_pixels) {
  constexpr size_t kLongestSide = 65'535;
  if (width * height <= max_pixels && std::max(width, height) <= kLongestSide) return;
  throw std::runtime_error(
      fmt::format("it has {} by {} pixels, but may have {} in all and {} on a side; make it smaller", width, height,
                  max_pixels, kLongestSide));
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

std::unique_ptr<ImageFile> ImageFile::Open(std::string_view file, size_t max_pixels) {
  const std::string_view kind = ImageKind(file);
  if (kind == "JPEG") return OpenJpeg(file, max_pixels);
  if (kind == "PNG") return std::make_unique<DecodedFile>(DecodePng(file, max_pixels));
  if (kind == "WebP") return std::make_unique<DecodedFile>(DecodeWebp(file, max_pixels));
  throw std::runtime_error(kind.empty() ? "it is not a JPEG, PNG or WebP"
                                        : fmt::format("it is in the {} format; save it as JPEG, PNG or WebP", kind));
}

}  // namespace portent

#include <webp/demux.h>

#include <memory>

#include "features/image/decoders.h"

namespace portent {

Decoded DecodeWebp(std::string_view file, size_t max_pixels) {
  constexpr const char* kDamaged = "it is damaged or cut short";
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame;
  if (!parts || WebPDemuxGetFrame(parts.get(), 1, &frame) == 0) throw std::runtime_error(kDamaged);
  const size_t width = WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_WIDTH);
  const size_t height = WebPDemuxGetI(parts.get(), WEBP_FF_CANVAS_HEIGHT);
  CheckImageSize(width, height, max_pixels);

  // An animation's frame may cover only part of the canvas. The demuxer has checked that it lies within.
  Picture picture(width, height);
  if (std::cmp_less(frame.width, width) || std::cmp_less(frame.height, height)) std::ranges::fill(picture.all(), 0);
  const std::span<uint8_t> rest =
      picture.all().subspan((frame.y_offset * width + frame.x_offset) * Picture::kPixelBytes);
  const Charge planes(picture.all().size());  // libwebp's own copy, for a lossless file or one with alpha.
  const auto stride = static_cast<int>(width * Picture::kPixelBytes);
  if (WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, rest.data(), rest.size(), stride) == nullptr) {
    throw std::runtime_error(kDamaged);
  }
  if (WebPChunkIterator exif; WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif) != 0) {
    return {std::move(picture), ExifOrientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size})};
  }
  return {std::move(picture)};
}

}  // namespace portent

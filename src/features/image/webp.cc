#include <webp/demux.h>

#include <memory>

#include "features/image/decoders.h"

namespace portent {

// libwebp's decoder for animations takes a still as one frame.
Result<Picture> DecodeWebp(std::string_view file, size_t max_pixels) {
  constexpr const char* kDamaged = "it is damaged or cut short";
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) throw std::runtime_error(kDamaged);
  PORTENT_TRY(CheckImageSize(width, height, max_pixels));

  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                                                   WebPAnimDecoderDelete);
  uint8_t* frame = nullptr;
  int time = 0;
  WebPAnimInfo canvas{};
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0) {
    throw std::runtime_error(kDamaged);
  }
  Picture picture(canvas.canvas_width, canvas.canvas_height);
  std::copy_n(frame, picture.pixels.size(), picture.Row(0));

  if (WebPChunkIterator exif; WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) != 0) {
    picture.orientation = ExifOrientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return picture;
}

}  // namespace portent

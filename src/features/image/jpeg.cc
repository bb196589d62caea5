#include <cstdio>
// jpeglib.h needs the declarations above, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

#include <fmt/format.h>

#include <memory>
#include <vector>

#include "features/image/decoders.h"

namespace portent {
namespace {

[[noreturn]] void Throw(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  throw std::runtime_error(message);
}

// libjpeg only warns when it has to make pixels up. Its other warnings are about quirks that cameras do have.
void RefuseLostPixels(j_common_ptr decoder, int /*level*/) {
  constexpr int kLosses[] = {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC};
  if (std::ranges::contains(kLosses, decoder->err->msg_code)) Throw(decoder);
}

// A scan takes a few bytes to write, and a pass over the whole image to read.
void LimitScans(j_common_ptr decoder) {
  constexpr int kMostScans = 100;
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > kMostScans) {
    throw std::runtime_error(fmt::format("it has more than {} scans", kMostScans));
  }
}

// Inks are stored inverted, as Photoshop does it, so each is the share of light that it lets through.
void InksToLight(std::span<uint8_t> bytes) {
  for (size_t at = 0; at < bytes.size(); at += Picture::kPixelBytes) {
    const int past_black = std::exchange(bytes[at + 3], 255);
    for (uint8_t& light : bytes.subspan(at, 3)) light = static_cast<uint8_t>((light * past_black + 127) / 255);
  }
}

class Jpeg final : public ImageFile {
 public:
  Jpeg() {
    decoder_.err = jpeg_std_error(&errors_);
    errors_.error_exit = Throw;
    errors_.emit_message = RefuseLostPixels;
    jpeg_create_decompress(&decoder_);
    decoder_.progress = &progress_;
  }
  Jpeg(const Jpeg&) = delete;
  ~Jpeg() override { jpeg_destroy_decompress(&decoder_); }

  void ReadHeader(std::string_view file) {
    jpeg_mem_src(&decoder_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_save_markers(&decoder_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&decoder_, TRUE);
    width = decoder_.image_width;
    height = decoder_.image_height;
    if (decoder_.out_color_space != JCS_CMYK) decoder_.out_color_space = JCS_EXT_RGBA;
    for (const jpeg_marker_struct* marker = decoder_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (!block.starts_with("Exif")) continue;
      orientation = ExifOrientation(block);
      break;
    }
  }

  void ReadRow(Stretch wanted, uint8_t* row) override {
    if (decoder_.output_scanline == 0) Start(wanted);
    uint8_t* part = row + left_ * Picture::kPixelBytes;
    J12SAMPLE* deep = deep_row_.data();
    deep_row_.empty() ? jpeg_read_scanlines(&decoder_, &part, 1) : jpeg12_read_scanlines(&decoder_, &deep, 1);
    std::ranges::transform(deep_row_, row,
                           [](J12SAMPLE sample) { return static_cast<uint8_t>(sample >> (kDeep - 8)); });
    if (decoder_.out_color_space == JCS_CMYK) InksToLight(wanted.In(row));
  }

 private:
  static constexpr int kDeep = 12;

  void Start(Stretch wanted) {
    // With several scans, libjpeg keeps the coefficients of the whole image.
    if (jpeg_has_multiple_scans(&decoder_) != 0) {
      size_t bytes = 0;
      for (const jpeg_component_info& component : std::span(decoder_.comp_info, decoder_.num_components)) {
        bytes += sizeof(JBLOCK) * component.width_in_blocks * component.height_in_blocks;
      }
      coefficients_.GrowTo(bytes);
    }
    jpeg_start_decompress(&decoder_);
    if (decoder_.data_precision == kDeep) return deep_row_.resize(width * Picture::kPixelBytes);
    // Colour is interpolated from neighbours, which libjpeg lacks at the edge of a cut.
    constexpr size_t kApron = 16;
    left_ = static_cast<JDIMENSION>(std::max(wanted.first, kApron) - kApron);
    auto count = static_cast<JDIMENSION>(std::min(width, wanted.first + wanted.count + kApron) - left_);
    if (count < width) jpeg_crop_scanline(&decoder_, &left_, &count);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = LimitScans};
  jpeg_decompress_struct decoder_{};
  Charge coefficients_;
  JDIMENSION left_ = 0;
  std::vector<J12SAMPLE> deep_row_;
};

}  // namespace

std::unique_ptr<ImageFile> OpenJpeg(std::string_view file, size_t max_pixels) {
  auto jpeg = std::make_unique<Jpeg>();
  jpeg->ReadHeader(file);
  CheckImageSize(jpeg->width, jpeg->height, max_pixels);
  return jpeg;
}

}  // namespace portent

#include <cstdio>
// jpeglib.h needs the declarations above, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>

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

void ReadRows(jpeg_decompress_struct& decoder, Picture& picture) {
  constexpr int kDeep = 12;
  std::vector<J12SAMPLE> deep_row(decoder.data_precision == kDeep ? picture.width * Picture::kPixelBytes : 0);
  for (size_t y = 0; y < picture.height; ++y) {
    uint8_t* row = picture.Row(y);
    J12SAMPLE* deep = deep_row.data();
    deep_row.empty() ? jpeg_read_scanlines(&decoder, &row, 1) : jpeg12_read_scanlines(&decoder, &deep, 1);
    std::ranges::transform(deep_row, row, [](J12SAMPLE sample) { return static_cast<uint8_t>(sample >> (kDeep - 8)); });
  }
}

// Inks are stored inverted, as Photoshop does it, so each is the share of light that it lets through.
void InksToLight(Picture& picture) {
  const std::span<uint8_t> bytes = picture.all();
  for (size_t at = 0; at < bytes.size(); at += Picture::kPixelBytes) {
    const int past_black = std::exchange(bytes[at + 3], 255);
    for (uint8_t& light : bytes.subspan(at, 3)) light = static_cast<uint8_t>((light * past_black + 127) / 255);
  }
}

}  // namespace

Result<Picture> DecodeJpeg(std::string_view file, size_t max_pixels) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = LimitScans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = Throw;
  errors.emit_message = RefuseLostPixels;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(&decoder,
                                                                                          jpeg_destroy_decompress);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  PORTENT_TRY(CheckImageSize(decoder.image_width, decoder.image_height, max_pixels));

  Picture picture(decoder.image_width, decoder.image_height);
  for (const jpeg_marker_struct* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view block(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!block.starts_with("Exif")) continue;
    picture.orientation = ExifOrientation(block);
    break;
  }
  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(&decoder);
  ReadRows(decoder, picture);
  if (has_inks) InksToLight(picture);
  return picture;
}

}  // namespace portent

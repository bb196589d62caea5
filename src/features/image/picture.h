#pragma once

#include <span>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

// Rows of pixels from the top down, each pixel a byte of red, green, blue and alpha.
struct Picture {
  static constexpr size_t kPixelBytes = 4;

  size_t width = 0;
  size_t height = 0;
  Bytes pixels;
  int orientation = 1;  // EXIF's number for how it must be turned and mirrored to be upright.

  Picture(size_t across, size_t down);

  [[nodiscard]] uint8_t* Row(size_t y) { return reinterpret_cast<uint8_t*>(pixels.data()) + y * width * kPixelBytes; }
  [[nodiscard]] const uint8_t* Row(size_t y) const { return const_cast<Picture*>(this)->Row(y); }
  [[nodiscard]] std::span<uint8_t> all() { return {Row(0), pixels.size()}; }
  [[nodiscard]] bool lies_sideways() const { return orientation >= 5; }
};

// As in "JPEG". Empty if the first 12 bytes are not those of a known kind of image.
std::string_view ImageKind(std::string_view file);

// Reads a JPEG, PNG or WebP, or the first frame of an animation. The size is checked before any pixel is decoded.
// An error's message continues a sentence about the file.
Result<Picture> DecodeImage(std::string_view file, size_t max_pixels);

}  // namespace portent

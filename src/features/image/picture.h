#pragma once

#include <cstdint>
#include <span>

#include "base/bytes.h"

namespace portent {

// Rows of pixels from the top down, each pixel a byte of red, green, blue and alpha.
struct Picture {
  static constexpr size_t kPixelBytes = 4;

  size_t width = 0;
  size_t height = 0;
  Bytes pixels;

  Picture(size_t across, size_t down) : width(across), height(down) {
    pixels.Reserve(width * height * kPixelBytes);
    pixels.Commit(width * height * kPixelBytes);
  }

  [[nodiscard]] uint8_t* Row(size_t y) { return reinterpret_cast<uint8_t*>(pixels.data()) + y * width * kPixelBytes; }
  [[nodiscard]] const uint8_t* Row(size_t y) const { return const_cast<Picture*>(this)->Row(y); }
  [[nodiscard]] std::span<uint8_t> all() { return {Row(0), pixels.size()}; }
};

struct Stretch {
  size_t first;
  size_t count;

  // Its bytes in a row.
  [[nodiscard]] std::span<uint8_t> In(uint8_t* row) const {
    return {row + first * Picture::kPixelBytes, count * Picture::kPixelBytes};
  }
};

}  // namespace portent

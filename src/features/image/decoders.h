#pragma once

#include "features/image/image_file.h"

namespace portent {

struct Decoded {
  Picture picture;
  int orientation = 1;
};

std::unique_ptr<ImageFile> OpenJpeg(std::string_view file, size_t max_pixels);
// The orientation of these may come after their pixels.
Decoded DecodePng(std::string_view file, size_t max_pixels);
Decoded DecodeWebp(std::string_view file, size_t max_pixels);

void CheckImageSize(size_t width, size_t height, size_t max_pixels);

// 1 if the block names none.
int ExifOrientation(std::string_view exif);

}  // namespace portent

#pragma once

#include <stdexcept>

#include "features/image/picture.h"

namespace portent {

// Each throws runtime_error if the file is damaged. libjpeg and libpng expect their error handlers not to return.
Result<Picture> DecodeJpeg(std::string_view file, size_t max_pixels);
Result<Picture> DecodePng(std::string_view file, size_t max_pixels);
Result<Picture> DecodeWebp(std::string_view file, size_t max_pixels);

Result<void> CheckImageSize(size_t width, size_t height, size_t max_pixels);

// 1 if the block names none.
int ExifOrientation(std::string_view exif);

}  // namespace portent

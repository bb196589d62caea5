#pragma once

#include <functional>

#include "features/image/image_file.h"

namespace portent {

enum class Filter { kNearest, kLanczos, kBilinear, kBicubic };  // In Pillow's order.

// What becomes of one axis: it is stretched to `resized` pixels, and `kept` of those from `first` on are made.
struct Cut {
  size_t resized;
  size_t first;
  size_t kept;
};

// Changes some pixels as they are read.
using Retouch = std::function<void(std::span<uint8_t>)>;

// The axes are those of the upright picture, and so are the result's. As in Pillow, which models are trained with,
// the filter widens when shrinking, and widths are done first and rounded to bytes.
Picture ResizeUpright(ImageFile& file, const Retouch& retouch, Cut across, Cut down, Filter filter);

}  // namespace portent

#pragma once

#include <memory>
#include <stdexcept>

#include "features/image/picture.h"

namespace portent {

// A JPEG, PNG or WebP, or the first frame of an animation, read a row at a time so that a photograph never has to be
// in memory whole. Anything wrong with the file throws runtime_error: libjpeg's and libpng's handlers may not return.
class ImageFile {
 public:
  virtual ~ImageFile() = default;

  // The size is checked before any pixel is decoded. `file` must outlive the result.
  static std::unique_ptr<ImageFile> Open(std::string_view file, size_t max_pixels);

  // Decodes the next row into room for a whole one. Pixels outside `wanted`, which never changes, may be left unset.
  virtual void ReadRow(Stretch wanted, uint8_t* row) = 0;

  [[nodiscard]] bool lies_sideways() const { return orientation >= 5; }

  size_t width = 0;
  size_t height = 0;
  int orientation = 1;  // EXIF's number for how it must be turned and mirrored to be upright.
};

// As in "JPEG". Empty if the first 12 bytes are not those of a known kind of image.
std::string_view ImageKind(std::string_view file);

}  // namespace portent

#include <png.h>

#include "features/image/decoders.h"

namespace portent {
namespace {

struct Reader {
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* message) { throw std::runtime_error(message); },
      [](png_structp, const char* /*warning*/) {});
  png_infop info = png_create_info_struct(png);

  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

void Take(png_structp png, png_bytep out, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.copy(reinterpret_cast<char*>(out), count) < count) throw std::runtime_error("it is cut short");
  rest.remove_prefix(count);
}

}  // namespace

Decoded DecodePng(std::string_view file, size_t max_pixels) {
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &file, Take);
  // Texts and profiles have no bearing on the pixels, and may inflate to any size.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<const uint8_t*>("zTXt\0iTXt\0iCCP"), 3);
  png_read_info(png, info);
  CheckImageSize(png_get_image_width(png, info), png_get_image_height(png, info), max_pixels);

  Picture picture(png_get_image_width(png, info), png_get_image_height(png, info));
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
  for (int passes = png_set_interlace_handling(png); passes > 0; --passes) {
    for (size_t y = 0; y < picture.height; ++y) png_read_row(png, picture.Row(y), nullptr);
  }
  png_read_end(png, info);

  png_uint_32 size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0) {
    return {std::move(picture), ExifOrientation({reinterpret_cast<const char*>(exif), size})};
  }
  return {std::move(picture)};
}

}  // namespace portent

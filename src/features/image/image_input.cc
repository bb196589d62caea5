#include "features/image/image_input.h"

#include <cmath>

namespace portent {
namespace {

void LayOver(std::span<uint8_t> pixels, const ImageInput::Colour& background) {
  for (size_t at = 0; at < pixels.size(); at += Picture::kPixelBytes) {
    const int alpha = pixels[at + 3];
    for (size_t c = 0; c < background.size(); ++c) {
      pixels[at + c] =
          static_cast<uint8_t>((pixels[at + c] * alpha + static_cast<int>(background[c]) * (255 - alpha) + 127) / 255);
    }
  }
}

// The luma of ITU-R BT.601, in place of red.
void MakeGrey(std::span<uint8_t> pixels) {
  for (size_t at = 0; at < pixels.size(); at += Picture::kPixelBytes) {
    pixels[at] =
        static_cast<uint8_t>((19595 * pixels[at] + 38470 * pixels[at + 1] + 7471 * pixels[at + 2] + 0x8000) >> 16);
  }
}

template <class T>
void Normalize(const Picture& picture, const ImageInput& input, Bytes& out) {
  const size_t pixels = picture.width * picture.height;
  T* values = reinterpret_cast<T*>(out.Reserve(pixels * input.channels * sizeof(T)));
  out.Commit(pixels * input.channels * sizeof(T));
  const bool planar = input.layout == ImageInput::Layout::kChannelsFirst;
  const size_t stride = planar ? 1 : input.channels;
  for (size_t c = 0; c < input.channels; ++c) {
    T levels[256];
    for (int level = 0; level < 256; ++level) {
      const auto scaled = static_cast<float>(level * input.scale);
      levels[level] =
          static_cast<T>((scaled - static_cast<float>(input.mean[c])) / static_cast<float>(input.deviation[c]));
    }
    const uint8_t* from = picture.Row(0) + (input.order == ImageInput::Order::kBgr ? input.channels - 1 - c : c);
    T* to = values + (planar ? c * pixels : c);
    for (size_t i = 0; i < pixels; ++i) to[i * stride] = levels[from[i * Picture::kPixelBytes]];
  }
}

}  // namespace

Shape ImageInput::ShapeOf(int64_t height, int64_t width) const {
  const auto depth = static_cast<int64_t>(channels);
  return layout == Layout::kChannelsFirst ? Shape{1, depth, height, width} : Shape{1, height, width, depth};
}

Result<Tensor> ImageInput::Prepare(std::string_view file, const Limits& limits) const try {
  const std::unique_ptr<ImageFile> image = ImageFile::Open(file, limits.max_pixels);
  Size resized = image->lies_sideways() ? Size{image->width, image->height} : Size{image->height, image->width};
  if (const size_t shortest = std::min(image->width, image->height); shortest_side > 0) {
    resized = {resized.height * shortest_side / shortest, resized.width * shortest_side / shortest};
  } else if (size) {
    resized = size;
  }
  const Size kept = crop ? crop : resized;
  Tensor tensor{.dtype = spec.dtype,
                .shape = ShapeOf(static_cast<int64_t>(kept.height), static_cast<int64_t>(kept.width))};
  if (kept.height > resized.height || kept.width > resized.width || !spec.Admits(tensor.shape)) {
    return Fail(Code::kRejected, "comes to {} by {} pixels, which does not make {}", resized.width, resized.height,
                portent::Describe(crop ? tensor.shape : *spec.shape));
  }
  if (kept.height * kept.width * channels > limits.max_elements) {
    return Fail(Code::kTooLarge, "comes to {} by {} pixels, past the limit of {} values in a tensor", kept.width,
                kept.height, limits.max_elements);
  }

  const auto retouch = [this](std::span<uint8_t> pixels) {
    if (background) LayOver(pixels, *background);
    if (channels == 1) MakeGrey(pixels);
  };
  const auto middle = [](size_t whole, size_t part) { return Cut{whole, (whole - part) / 2, part}; };
  const Picture picture =
      ResizeUpright(*image, retouch, middle(resized.width, kept.width), middle(resized.height, kept.height), filter);
  VisitDType(spec.dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, std::string>) Normalize<T>(picture, *this, tensor.bytes);
  });
  return tensor;
} catch (const std::runtime_error& error) {
  return Fail(Code::kRejected, "cannot be read as an image: {}", error.what());
}

}  // namespace portent

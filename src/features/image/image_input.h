#pragma once

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/limits.h"
#include "features/image/resize.h"
#include "tensor/signature.h"

namespace portent {

class Settings;

// How an image file becomes one of a model's inputs.
struct ImageInput {
  enum class Layout { kChannelsFirst, kChannelsLast };
  enum class Order { kRgb, kBgr };
  struct Size {
    size_t height = 0;
    size_t width = 0;

    explicit operator bool() const { return height != 0; }
  };
  using Colour = std::array<double, 3>;

  size_t index = 0;  // Among the model's inputs.
  TensorSpec spec;
  Layout layout = Layout::kChannelsFirst;
  size_t channels = 3;
  Order order = Order::kRgb;
  std::optional<Colour> background;  // Without one, alpha is ignored.
  size_t shortest_side = 0;          // It is resized to this in proportion, or else to `size`, or else not at all.
  Size size;
  Size crop;
  Filter filter = Filter::kBilinear;
  double scale = 1;
  Colour mean{0, 0, 0};
  Colour deviation{1, 1, 1};

  // From preprocessor_config.json and the [image] table. Empty if no input could be an image, and kUnsupported if one
  // could, but they don't say how to make it.
  static Result<std::optional<ImageInput>> Load(const Signature& graph, const std::filesystem::path& folder,
                                                const Settings& table);

  // A batch of one. An error's message continues a sentence about the file.
  [[nodiscard]] Result<Tensor> Prepare(std::string_view file, const Limits& limits) const;

  [[nodiscard]] Shape ShapeOf(int64_t height, int64_t width) const;
  [[nodiscard]] std::string Describe() const;
};

}  // namespace portent

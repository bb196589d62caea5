// Where an ImageInput comes from: the graph, then preprocessor_config.json, then portent.toml.
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "features/image/image_input.h"
#include "features/settings.h"

namespace portent {
namespace {

using Size = ImageInput::Size;
using Layout = ImageInput::Layout;

constexpr std::string_view kFilters[] = {"nearest", "lanczos", "bilinear", "bicubic"};
constexpr std::string_view kLayouts[] = {"NCHW", "NHWC"};
constexpr std::string_view kOrders[] = {"RGB", "BGR"};

// transformers' processors whose steps are the usual ones. They differ in what a missing or a bare setting means.
struct Family {
  std::string_view name;
  bool size_is_shortest_side;
  bool crops;
  Filter filter;
};
constexpr Family kFamilies[] = {
    {"ViT", false, false, Filter::kBilinear},       {"Siglip", false, false, Filter::kBicubic},
    {"DeiT", false, true, Filter::kBicubic},        {"CLIP", true, true, Filter::kBicubic},
    {"Bit", true, true, Filter::kBicubic},          {"MobileNetV1", true, true, Filter::kBilinear},
    {"MobileNetV2", true, true, Filter::kBilinear}, {"ConvNext", true, false, Filter::kBicubic}};

std::unexpected<Error> Unsupported(std::string_view setting, const Json& value) {
  return Fail(Code::kUnsupported,
              "preprocessor_config.json has the {} {}, which is not supported; describe the steps under [image] in "
              "portent.toml",
              setting, Shown(value));
}

Result<size_t> SideIn(const Json& side) {
  constexpr int kLongest = 65'535;
  if (side.is_number_integer() && side >= 1 && side <= kLongest) return side.get<size_t>();
  return Unsupported("size", side);
}

Result<Size> SizeIn(const Json& size) {
  if (size.is_object() && !size.contains("height")) return Unsupported("size", size);
  const auto side = [&](const char* name) { return SideIn(size.is_object() ? Member(size, name) : size); };
  return Size{PORTENT_TRY(side("height")), PORTENT_TRY(side("width"))};
}

Result<ImageInput::Colour> ColourIn(const Json& colour) {
  if (colour.is_number() || colour.size() == 1)
    return ImageInput::Colour{colour.front(), colour.front(), colour.front()};
  if (colour.size() != 3) return Unsupported("mean or deviation", colour);
  return colour.get<ImageInput::Colour>();
}

Result<void> ReadResizing(const Json& config, const Family& family, ImageInput& input) {
  const Json& size = Member(config, "size");
  const Json& shortest = size.is_number() && family.size_is_shortest_side ? size : Member(size, "shortest_edge");
  if (!Member(size, "longest_edge").is_null()) return Unsupported("size", size);
  if (shortest.is_null()) {
    input.size = PORTENT_TRY(SizeIn(size));
    return {};
  }
  const size_t side = input.shortest_side = PORTENT_TRY(SideIn(shortest));
  if (family.name != "ConvNext") return {};
  constexpr size_t kSquashedFrom = 384;
  constexpr double kUsualShare = 0.875;
  const double share = Member(config, "crop_pct").is_null() ? kUsualShare : config.at("crop_pct").get<double>();
  if (share < 0.1 || share > 1) return Unsupported("crop_pct", share);
  (side < kSquashedFrom ? input.crop : input.size) = {side, side};
  input.shortest_side = side < kSquashedFrom ? static_cast<size_t>(static_cast<double>(side) / share) : 0;
  return {};
}

Result<ImageInput> WithProcessor(ImageInput input, const Json& config) {
  const std::string type = config.value("image_processor_type", config.value("feature_extractor_type", ""));
  const auto* family = std::ranges::find_if(kFamilies, [&](const Family& known) {
    return type.starts_with(fmt::format("{}ImageProcessor", known.name)) ||
           type == fmt::format("{}FeatureExtractor", known.name);
  });
  if (family == std::end(kFamilies)) return Unsupported("processor", type);
  const auto does = [&](const char* step, bool usually) {
    return Member(config, step).is_null() ? usually : config.at(step).get<bool>();
  };
  for (const char* step : {"do_pad", "do_flip_channel_order"}) {
    if (does(step, false)) return Unsupported("step", step);
  }
  const auto filter = config.value("resample", static_cast<size_t>(family->filter));
  if (filter >= std::size(kFilters)) return Unsupported("filter", filter);
  input.filter = static_cast<Filter>(filter);
  if (does("do_resize", true)) PORTENT_TRY(ReadResizing(config, *family, input));
  // ViT's ignores the step, though some of its files name it.
  if (family->crops && does("do_center_crop", true)) input.crop = PORTENT_TRY(SizeIn(Member(config, "crop_size")));
  if (!family->crops && does("do_center_crop", false)) return Unsupported("step", "do_center_crop");
  input.scale = does("do_rescale", true) ? config.value("rescale_factor", 1.0 / 255) : 1;
  if (does("do_normalize", true)) {
    input.mean = PORTENT_TRY(ColourIn(Member(config, "image_mean")));
    input.deviation = PORTENT_TRY(ColourIn(Member(config, "image_std")));
  }
  return input;
}

Result<void> Read(const Settings& entry, Size& out) {
  if (!entry.value().is_array()) {
    if (entry) PORTENT_TRY(entry.Into(out.height).and_then([&] { return entry.Into(out.width); }));
    return {};
  }
  if (entry.value().size() != 2) return entry.Mistake("must be one number, or [height, width]");
  return entry.Item(0).Into(out.height).and_then([&] { return entry.Item(1).Into(out.width); });
}

Result<void> Read(const Settings& entry, ImageInput::Colour& out) {
  const bool is_list = entry.value().is_array();
  if (is_list && entry.value().size() != out.size()) return entry.Mistake("must be one number, or a list of three");
  for (size_t c = 0; c < out.size(); ++c) PORTENT_TRY((is_list ? entry.Item(c) : entry).Into(out[c]));
  return {};
}

Result<void> Override(const Settings& table, ImageInput& input) {
  if (const Settings resize = table["resize"]) {
    input.shortest_side = 0;
    input.size = input.crop = {};
    PORTENT_TRY(resize.value().is_array() ? Read(resize, input.size) : resize.Into(input.shortest_side));
  }
  PORTENT_TRY(Read(table["crop"], input.crop));
  PORTENT_TRY(table["filter"].Into(input.filter, kFilters));
  PORTENT_TRY(table["channels"].Into(input.order, kOrders));
  PORTENT_TRY(table["scale"].Into(input.scale));
  PORTENT_TRY(Read(table["mean"], input.mean));
  PORTENT_TRY(Read(table["std"], input.deviation));
  if (std::ranges::contains(input.deviation, 0)) return table["std"].Mistake("must not be zero");
  if (const Settings background = table["background"]) {
    PORTENT_TRY(Read(background, input.background.emplace()));
    if (std::ranges::min(*input.background) < 0 || std::ranges::max(*input.background) > 255) {
      return background.Mistake("must be from 0 to 255");
    }
  }
  return {};
}

bool MayBeImage(const TensorSpec& spec) {
  constexpr DType kTypes[] = {DType::kUint8, DType::kFloat32, DType::kFloat16, DType::kBfloat16, DType::kFloat64};
  return spec.has_batch_axis && spec.shape && spec.shape->size() == 4 && std::ranges::contains(kTypes, spec.dtype);
}

Result<std::optional<size_t>> ChooseInput(const Signature& graph, const Settings& table) {
  std::string name = "pixel_values";
  PORTENT_TRY(table["input"].Into(name));
  std::optional<size_t> index = graph.FindInput(name);
  if (!index && !table["input"] && std::ranges::count_if(graph.inputs, MayBeImage) == 1) {
    index = std::ranges::find_if(graph.inputs, MayBeImage) - graph.inputs.begin();
  }
  if (index && MayBeImage(graph.inputs[*index])) return index;
  if (!table) return std::nullopt;
  return table["input"].Mistake("must name an input that is a batch of images, in floats or uint8; the inputs are {}",
                                graph.InputNames());
}

// Reads the layout, the channels and any fixed size off the input's shape. Returns false if the layout is a guess.
Result<bool> ReadShape(const Settings& table, ImageInput& input) {
  const Shape& shape = *input.spec.shape;
  const auto is_depth = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (is_depth(3) && !is_depth(1)) input.layout = Layout::kChannelsLast;
  PORTENT_TRY(table["layout"].Into(input.layout, kLayouts));
  const bool planar = input.layout == Layout::kChannelsFirst;
  if (shape[planar ? 1 : 3] == 1) input.channels = 1;
  const auto [height, width] = std::pair(shape[planar ? 2 : 1], shape[planar ? 3 : 2]);
  if (height > 0 && width > 0) input.size = {static_cast<size_t>(height), static_cast<size_t>(width)};
  return table["layout"] || is_depth(1) != is_depth(3);
}

// Empty if nothing is.
std::string WhatIsAmiss(const ImageInput& input) {
  const Size made = input.crop ? input.crop : input.size;
  const Size least = input.shortest_side > 0 ? Size{input.shortest_side, input.shortest_side} : input.size;
  if (least && (made.height > least.height || made.width > least.width)) return "crops to more than it resizes to";
  const Shape shape = made ? input.ShapeOf(static_cast<int64_t>(made.height), static_cast<int64_t>(made.width))
                           : input.ShapeOf(kAnySize, kAnySize);
  if (!input.spec.Admits(shape)) {
    return fmt::format("makes {}, but input {} is {}", Describe(shape), Quoted(input.spec.name), Describe(input.spec));
  }
  const ImageInput plain;
  const bool rescales = input.scale != 1 || input.mean != plain.mean || input.deviation != plain.deviation;
  return rescales && input.spec.dtype == DType::kUint8 ? "rescales the pixels, but the input is uint8" : "";
}

}  // namespace

Result<std::optional<ImageInput>> ImageInput::Load(const Signature& graph, const std::filesystem::path& folder,
                                                   const Settings& table) {
  PORTENT_TRY(table.AllowOnly(
      {"input", "layout", "channels", "background", "resize", "crop", "filter", "scale", "mean", "std"}));
  const std::optional<size_t> chosen = PORTENT_TRY(ChooseInput(graph, table));
  if (!chosen) return std::nullopt;
  ImageInput input{.index = *chosen, .spec = graph.inputs[*chosen]};
  const bool knows_layout = PORTENT_TRY(ReadShape(table, input));
  const bool takes_bytes = input.spec.dtype == DType::kUint8;

  const Json config = PORTENT_TRY(ReadJsonObject(folder / "preprocessor_config.json"));
  ImageInput unsized = input;
  unsized.size = {};
  Result<ImageInput> processed =
      ReadingJson("preprocessor_config.json", [&] { return WithProcessor(unsized, config); });
  if (processed) {
    input = *std::move(processed);
  } else if (!config.empty() && (!table || processed.error().code != Code::kUnsupported)) {
    return std::unexpected(processed.error());
  } else if (!table && !(takes_bytes && knows_layout)) {
    return Fail(Code::kUnsupported,
                "nothing says how to scale its pixels; put preprocessor_config.json beside the model, or an [image] "
                "table in portent.toml");
  } else if (!knows_layout) {
    return table["layout"].Mistake(R"(must say whether {} is "NCHW" or "NHWC")", portent::Describe(input.spec));
  } else if (!takes_bytes) {
    input.scale = 1.0 / 255;
  }
  PORTENT_TRY(Override(table, input));

  const std::string amiss = WhatIsAmiss(input);
  if (amiss.empty()) return input;
  return table ? table.Mistake("{}", amiss) : Fail(Code::kUnsupported, "preparing an image {}", amiss);
}

std::string ImageInput::Describe() const {
  std::string steps =
      fmt::format("images into {}: {}", Quoted(spec.name), channels == 1 ? "grey" : kOrders[std::to_underlying(order)]);
  const std::string_view how = kFilters[std::to_underlying(filter)];
  if (shortest_side > 0) steps += fmt::format(", {} to a shorter side of {}", how, shortest_side);
  if (size) steps += fmt::format(", {} to {} by {}", how, size.width, size.height);
  if (crop) steps += fmt::format(", the middle {} by {}", crop.width, crop.height);
  return steps + fmt::format(", times {:.4g}, less {}, over {}, as {}", scale, std::span(mean).first(channels),
                             std::span(deviation).first(channels), kLayouts[std::to_underlying(layout)]);
}

}  // namespace portent

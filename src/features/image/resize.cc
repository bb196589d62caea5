#include "features/image/resize.h"

#include <cmath>
#include <numbers>
#include <ranges>

#include "features/image/blend.h"

namespace portent {
namespace {

double Reach(Filter filter) { return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1; }

double Weight(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= Reach(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kBicubic) return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  const double angle = std::numbers::pi * x;
  return x == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

Blend BlendAround(double centre, double step, size_t size, Filter filter) {
  if (filter == Filter::kNearest) return {std::min(static_cast<size_t>(centre), size - 1), {1 << kWeightBits}};
  const double spread = std::max(step, 1.0);
  const auto edge = [&](double side) {
    return static_cast<size_t>(
        std::clamp(centre + side * Reach(filter) * spread + 0.5, 0.0, static_cast<double>(size)));
  };
  std::vector<double> weights;
  for (size_t at = edge(-1); at < edge(1); ++at) {
    weights.push_back(Weight(filter, (static_cast<double>(at) + 0.5 - centre) / spread));
  }
  const double total = std::ranges::fold_left(weights, 0.0, std::plus());
  Blend blend{edge(-1)};
  for (const double weight : weights) {
    blend.weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits))));
  }
  return blend;
}

// A blend for each pixel to be made along an axis of `size`, which may be stored backwards.
std::vector<Blend> Blends(size_t size, Cut cut, bool backwards, Filter filter) {
  const double step = static_cast<double>(size) / static_cast<double>(cut.resized);
  std::vector<Blend> blends;
  blends.reserve(cut.kept);
  for (size_t at = cut.first; at < cut.first + cut.kept; ++at) {
    Blend& blend = blends.emplace_back(BlendAround((static_cast<double>(at) + 0.5) * step, step, size, filter));
    if (!backwards) continue;
    blend.first = size - blend.first - blend.weights.size();
    std::ranges::reverse(blend.weights);
  }
  return blends;
}

// Returns the pixels that the blends draw on, and counts the blends from the first of those.
Stretch Narrow(std::vector<Blend>& blends) {
  size_t first = SIZE_MAX;
  size_t end = 0;
  for (const Blend& blend : blends) {
    first = std::min(first, blend.first);
    end = std::max(end, blend.first + blend.weights.size());
  }
  for (Blend& blend : blends) blend.first -= first;
  return {first, end - first};
}

Picture Transposed(const Picture& picture) {
  Picture turned(picture.height, picture.width);
  for (size_t y = 0; y < turned.height; ++y) {
    for (size_t x = 0; x < turned.width; ++x) {
      std::copy_n(picture.Row(x) + y * Picture::kPixelBytes, Picture::kPixelBytes,
                  turned.Row(y) + x * Picture::kPixelBytes);
    }
  }
  return turned;
}

}  // namespace

// Mirroring is folded into the weights, and only the small result is transposed.
Picture ResizeUpright(const Picture& picture, Cut across, Cut down, Filter filter) {
  const auto is_any = [&](std::initializer_list<int> cases) {
    return std::ranges::contains(cases, picture.orientation);
  };
  const bool sideways = picture.lies_sideways();
  std::vector<Blend> along_rows = Blends(picture.width, sideways ? down : across, is_any({2, 3, 7, 8}), filter);
  std::vector<Blend> of_rows = Blends(picture.height, sideways ? across : down, is_any({3, 4, 6, 7}), filter);
  if (sideways) {
    const Picture flat = BlendRows(picture, of_rows, Narrow(along_rows));
    return Transposed(BlendAlongRows(flat, along_rows, {0, flat.height}));
  }
  const Picture narrow = BlendAlongRows(picture, along_rows, Narrow(of_rows));
  return BlendRows(narrow, of_rows, {0, narrow.width});
}

}  // namespace portent

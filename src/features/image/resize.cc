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

// The pixels that the blends draw on.
Stretch Extent(std::span<const Blend> blends) {
  size_t first = SIZE_MAX;
  size_t end = 0;
  for (const Blend& blend : blends) {
    first = std::min(first, blend.first);
    end = std::max(end, blend.first + blend.weights.size());
  }
  return {first, end - first};
}

// The given columns, with a row for each blend. The blends are taken from the top of the source down.
template <class RowAt>
Picture BlendDown(RowAt row_at, std::span<const Blend> blends, size_t width, Stretch columns) {
  Picture made(width, blends.size());
  const bool backwards = blends.front().first > blends.back().first;
  std::vector<const uint8_t*> rows;
  for (size_t step = 0; step < blends.size(); ++step) {
    const size_t y = backwards ? blends.size() - 1 - step : step;
    rows.clear();
    for (size_t tap = 0; tap < blends[y].weights.size(); ++tap)
      rows.push_back(columns.In(row_at(blends[y].first + tap)).data());
    BlendRows(rows, blends[y].weights, columns.In(made.Row(y)));
  }
  return made;
}

// The latest few rows of a file.
class RecentRows {
 public:
  RecentRows(ImageFile& file, const Retouch& retouch, Stretch columns, size_t count)
      : file_(file), retouch_(retouch), columns_(columns), ring_(file.width, count) {}

  // Reads on as far as row `y`.
  uint8_t* Row(size_t y) {
    for (; read_ <= y; ++read_) {
      uint8_t* row = ring_.Row(read_ % ring_.height);
      file_.ReadRow(columns_, row);
      retouch_(columns_.In(row));
    }
    return ring_.Row(y % ring_.height);
  }
  [[nodiscard]] const Picture& ring() const { return ring_; }

 private:
  ImageFile& file_;
  const Retouch& retouch_;
  Stretch columns_;
  Picture ring_;
  size_t read_ = 0;
};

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
Picture ResizeUpright(ImageFile& file, const Retouch& retouch, Cut across, Cut down, Filter filter) {
  const auto is_any = [&](std::initializer_list<int> cases) { return std::ranges::contains(cases, file.orientation); };
  const bool sideways = file.lies_sideways();
  const std::vector<Blend> along = Blends(file.width, sideways ? down : across, is_any({2, 3, 7, 8}), filter);
  const std::vector<Blend> of_rows = Blends(file.height, sideways ? across : down, is_any({3, 4, 6, 7}), filter);
  const Stretch columns = Extent(along);
  if (sideways) {
    const size_t most_taps =
        std::ranges::max(of_rows, {}, [](const Blend& blend) { return blend.weights.size(); }).weights.size();
    RecentRows source(file, retouch, columns, most_taps);
    const Picture flat = BlendDown([&](size_t y) { return source.Row(y); }, of_rows, file.width, columns);
    return Transposed(BlendAlongRows(flat, flat.height, along));
  }

  constexpr size_t kBand = 32;
  RecentRows source(file, retouch, columns, kBand);
  const Stretch rows = Extent(of_rows);
  const size_t top = rows.first / kBand * kBand;
  Picture narrow(along.size(), rows.first + rows.count - top);
  for (size_t y = 0; y < narrow.height; y += kBand) {
    const size_t count = std::min(kBand, narrow.height - y);
    source.Row(top + y + count - 1);
    std::ranges::copy(BlendAlongRows(source.ring(), count, along).pixels.view(), narrow.Row(y));
  }
  return BlendDown([&](size_t y) { return narrow.Row(y - top); }, of_rows, narrow.width, {0, narrow.width});
}

}  // namespace portent

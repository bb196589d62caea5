#pragma once

#include <ggml.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

// How matrices lie in memory. A matrix is cut into panels of two vectors' worth of rows, each row in a lane of its own,
// so no sum ever crosses lanes.
//
// A float panel holds column after column. A quantized panel holds group after group of columns, each made of:
//   the super-scales, at every eighth group of a K type: a half for each row, and another if there are minimums;
//   the values, as runs of four bytes for each row. Eight-bit values make eight runs. Others have their low four bits
//     two runs to a byte, in four runs, and then any higher bits eight or four runs to a byte;
//   the scales: one for each row, and for some types a second, which is a minimum or covers the group's second half.
namespace portent {

// Weights are quantized, activations are quantized, and rows are shared out, in groups of this many.
inline constexpr size_t kGroup = 32;
inline constexpr size_t kGroupRuns = kGroup / 4;
inline constexpr size_t kSuperGroups = 8;

using Half = uint16_t;  // The bits of an IEEE half-precision float.

// A quantized weight is scale * (value - bias) - minimum.
struct WeightFormat {
  ggml_type type;
  size_t bits;
  int bias = 0;
  bool has_minimum = false;
  bool has_super_scales = false;  // Then scales are bytes that multiply those, and otherwise they are halves.
  bool splits_group = false;

  [[nodiscard]] constexpr bool is_float() const { return bits > 8; }

  // As in a GGUF file, which squeezes sixteen six-bit scales into twelve bytes where we spend sixteen.
  [[nodiscard]] constexpr size_t file_row_bytes(size_t columns) const {
    return row_bytes(columns) - (has_super_scales && has_minimum ? 4 * columns / (kGroup * kSuperGroups) : 0);
  }

  // These are for each row.
  [[nodiscard]] constexpr size_t value_bytes() const { return bits * kGroup / 8; }
  [[nodiscard]] constexpr size_t scale_bytes() const {
    return is_float() ? 0 : has_minimum && !has_super_scales ? 4 : 2;
  }
  [[nodiscard]] constexpr size_t super_bytes() const {
    return has_super_scales ? sizeof(Half) * (has_minimum ? 2 : 1) : 0;
  }
  [[nodiscard]] constexpr size_t row_bytes(size_t columns) const {
    return columns / kGroup * (value_bytes() + scale_bytes()) + columns / (kGroup * kSuperGroups) * super_bytes();
  }
};

inline constexpr WeightFormat kWeightFormats[] = {
    {GGML_TYPE_F32, 32},
    {GGML_TYPE_F16, 16},
    {GGML_TYPE_BF16, 16},
    {GGML_TYPE_Q8_0, 8},
    {GGML_TYPE_Q4_0, 4, /*bias=*/8},
    {GGML_TYPE_Q5_0, 5, /*bias=*/16},
    {.type = GGML_TYPE_Q4_1, .bits = 4, .has_minimum = true},
    {.type = GGML_TYPE_Q5_1, .bits = 5, .has_minimum = true},
    {.type = GGML_TYPE_Q4_K, .bits = 4, .has_minimum = true, .has_super_scales = true},
    {.type = GGML_TYPE_Q5_K, .bits = 5, .has_minimum = true, .has_super_scales = true},
    {.type = GGML_TYPE_Q6_K, .bits = 6, .bias = 32, .has_super_scales = true, .splits_group = true},
};

// An array of make.operator()<index>() for each format.
template <class Make>
constexpr auto ForEachFormat(Make make) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{make.template operator()<kIndex>()...};
  }(std::make_index_sequence<std::size(kWeightFormats)>());
}

// Null for a type that we lack.
constexpr const WeightFormat* FindWeightFormat(ggml_type type) {
  for (const WeightFormat& format : kWeightFormats) {
    if (format.type == type) return &format;
  }
  return nullptr;
}

// Packed weights, padded with zeros to a whole number of groups of rows.
struct Matrix {
  const WeightFormat* format = nullptr;
  size_t rows = 0;
  size_t columns = 0;
  std::vector<std::byte*> group_data;  // Where each group of rows lies.

  [[nodiscard]] size_t row_bytes() const { return format->row_bytes(columns); }
  [[nodiscard]] size_t group_bytes() const { return kGroup * row_bytes(); }
  [[nodiscard]] size_t row_groups() const { return (rows + kGroup - 1) / kGroup; }
};

// What an instruction set wants of the layout.
struct PanelShape {
  size_t rows;
  bool unsigned_bytes;  // Eight-bit values have 128 added, for x86's dot product.
};

// Fills a group of rows from their bytes in a GGUF file.
void PackRows(const std::byte* file_rows, const Matrix& matrix, size_t row_group, PanelShape shape);

}  // namespace portent

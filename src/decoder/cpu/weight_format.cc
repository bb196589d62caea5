#include "decoder/cpu/weight_format.h"

#include <array>
#include <cstring>
#include <utility>

namespace portent {
namespace {

constexpr uint32_t kEachByte = 0x0101'0101;

template <class T>
T Load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// A field of `bits` bits from each of four bytes.
uint32_t Fields(const std::byte* four, size_t shift, size_t bits) {
  return Load<uint32_t>(four) >> shift & kEachByte * ((1 << bits) - 1);
}

// One row's group, as a GGUF block has it.
struct Group {
  std::array<uint32_t, kGroupRuns> runs;  // A value in each byte.
  std::array<Half, 2> scales{};
  std::array<Half, 2> super_scales{};
};

// A scale, perhaps an offset to add, perhaps a word of fifth bits, and then the values: bytes, or sixteen low nibbles
// and sixteen high ones.
Group ReadPlainBlock(const std::byte* block, const WeightFormat& format) {
  Group group{};
  group.scales[0] = Load<Half>(block);
  if (format.has_minimum) group.scales[1] = Load<Half>(block + sizeof(Half)) ^ 0x8000;
  block += format.scale_bytes();
  for (size_t run = 0; run < kGroupRuns; ++run) {
    if (format.bits == 8) {
      group.runs[run] = Load<uint32_t>(block + 4 * run);
      continue;
    }
    group.runs[run] = Fields(block + (format.bits == 5 ? 4 : 0) + run % 4 * 4, run / 4 * 4, 4);
    if (format.bits == 5) group.runs[run] |= ((Load<uint32_t>(block) >> 4 * run & 0xF) * 0x20'4081 & kEachByte) << 4;
  }
  return group;
}

// Two super-scales, twelve bytes of six-bit scales and minimums, perhaps 32 bytes of fifth bits, and the nibbles.
Group ReadKBlock(const std::byte* block, size_t index, const WeightFormat& format) {
  Group group{.super_scales = Load<std::array<Half, 2>>(block)};
  const auto packed = Load<std::array<uint8_t, 12>>(block + 4);
  for (size_t which = 0; which < 2; ++which) {
    const uint8_t own = packed[4 * which + index % 4];
    group.scales[which] =
        static_cast<Half>(index < 4 ? own & 63 : (packed[4 + index] >> 4 * which & 15) | own >> 6 << 4);
  }
  const std::byte* high = block + 16;
  const std::byte* low = high + (format.bits == 5 ? kGroup : 0) + index / 2 * kGroup;
  for (size_t run = 0; run < kGroupRuns; ++run) {
    group.runs[run] =
        Fields(low + 4 * run, index % 2 * 4, 4) | (format.bits == 5 ? Fields(high + 4 * run, index, 1) << 4 : 0);
  }
  return group;
}

// 128 bytes of nibbles, 64 of high bits, sixteen signed scales and a super-scale. Each half of the block is laid out
// alike.
Group ReadSixBitBlock(const std::byte* block, size_t index) {
  Group group{.scales = {Load<uint8_t>(block + 192 + 2 * index), Load<uint8_t>(block + 193 + 2 * index)},
              .super_scales = {Load<Half>(block + 208)}};
  const std::byte* low = block + index / 4 * 64 + index % 2 * kGroup;
  const std::byte* high = block + 128 + index / 4 * kGroup;
  for (size_t run = 0; run < kGroupRuns; ++run) {
    group.runs[run] = Fields(low + 4 * run, index % 4 / 2 * 4, 4) | Fields(high + 4 * run, index % 4 * 2, 2) << 4;
  }
  return group;
}

// Writes one row's items, each of which lies beside those of the panel's other rows.
struct LaneWriter {
  std::byte* next;
  size_t lane;
  size_t rows;

  template <class T>
  void Put(T item) {
    std::memcpy(next + lane * sizeof item, &item, sizeof item);
    next += rows * sizeof item;
  }
};

void PutValues(const Group& group, const WeightFormat& format, PanelShape shape, LaneWriter& out) {
  if (format.bits == 8) {
    for (const uint32_t run : group.runs) out.Put(run ^ (shape.unsigned_bytes ? 0x80 * kEachByte : 0));
    return;
  }
  constexpr uint32_t kLow = 0x0F * kEachByte;
  for (size_t run = 0; run < kGroupRuns; run += 2) {
    out.Put((group.runs[run] & kLow) | (group.runs[run + 1] & kLow) << 4);
  }
  const size_t high_bits = format.bits - 4;
  std::array<uint32_t, 2> high{};
  for (size_t run = 0; run < kGroupRuns; ++run) {
    high[run * high_bits / 8] |= (group.runs[run] >> 4 & kLow) << run * high_bits % 8;
  }
  for (size_t i = 0; i < high_bits; ++i) out.Put(high[i]);
}

// A template, with everything inlined, so that each format's tests fold away.
template <size_t kIndex>
[[gnu::flatten]] void PackRow(const std::byte* row, size_t columns, PanelShape shape, LaneWriter out) {
  static constexpr WeightFormat kFormat = kWeightFormats[kIndex];
  if constexpr (kFormat.is_float()) {
    using Bits = std::conditional_t<kFormat.bits == 32, uint32_t, Half>;
    for (size_t column = 0; column < columns; ++column) out.Put(Load<Bits>(row + column * sizeof(Bits)));
  } else {
    const size_t block_groups = kFormat.has_super_scales ? kSuperGroups : 1;
    const size_t block_bytes = kFormat.file_row_bytes(block_groups * kGroup);
    for (size_t g = 0; g < columns / kGroup; ++g) {
      const std::byte* block = row + g / block_groups * block_bytes;
      const size_t index = g % block_groups;
      const Group group = kFormat.splits_group       ? ReadSixBitBlock(block, index)
                          : kFormat.has_super_scales ? ReadKBlock(block, index, kFormat)
                                                     : ReadPlainBlock(block, kFormat);
      for (size_t i = 0; index == 0 && i < kFormat.super_bytes() / sizeof(Half); ++i) out.Put(group.super_scales[i]);
      PutValues(group, kFormat, shape, out);
      for (size_t i = 0; i < (kFormat.has_minimum || kFormat.splits_group ? 2 : 1); ++i) {
        out.Put(static_cast<std::conditional_t<kFormat.has_super_scales, uint8_t, Half>>(group.scales[i]));
      }
    }
  }
}

}  // namespace

void PackRows(const std::byte* file_rows, const Matrix& matrix, size_t row_group, PanelShape shape) {
  static constexpr auto kPackers = ForEachFormat([]<size_t kIndex> { return PackRow<kIndex>; });
  const size_t file_row_bytes = matrix.format->file_row_bytes(matrix.columns);
  for (size_t row = 0; row < kGroup; ++row) {
    std::byte* panel = matrix.group_data[row_group] + (row - row % shape.rows) * matrix.row_bytes();
    kPackers[matrix.format - kWeightFormats](file_rows + row * file_row_bytes, matrix.columns, shape,
                                             {panel, row % shape.rows, shape.rows});
  }
}

}  // namespace portent

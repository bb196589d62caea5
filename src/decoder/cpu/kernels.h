#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The arithmetic of the forward pass. Each sum is taken in an order that depends only on the model's sizes and the
// token's position, so a token's result is the same whatever else is in the step.
namespace portent {

// Weights are quantized, activations are quantized, and rows are shared out, in groups of this many.
inline constexpr size_t kGroup = 32;

// The tokens in a block of the KV cache, and the blocks that attention takes one softmax over.
inline constexpr size_t kBlockTokens = 64;
inline constexpr size_t kSpanBlocks = 4;
inline constexpr size_t kSpanTokens = kSpanBlocks * kBlockTokens;

using Half = uint16_t;  // The bits of an IEEE half-precision float.

enum class WeightType { kF32, kF16, kBf16, kQ8 };

// The bytes that kGroup weights take, in a file and packed alike.
constexpr size_t GroupBytes(WeightType type) {
  return type == WeightType::kQ8 ? kGroup + sizeof(Half) : kGroup * (type == WeightType::kF32 ? 4 : 2);
}

// Weights as Kernels::pack lays them out, padded with zeros to a whole number of groups of rows.
struct Matrix {
  WeightType type = WeightType::kF32;
  size_t rows = 0;
  size_t columns = 0;
  std::byte* data = nullptr;

  [[nodiscard]] size_t row_bytes() const { return columns / kGroup * GroupBytes(type); }
  [[nodiscard]] size_t row_groups() const { return (rows + kGroup - 1) / kGroup; }
};

struct QuantizedGroup {
  int8_t values[kGroup];
  float scale;
  int32_t offset;  // Cancels the 128 that some instruction sets need added to each weight.
};

// The input of a matrix: a row for each token, both as floats and quantized.
struct Activations {
  float* values;
  QuantizedGroup* groups;
  size_t columns;

  [[nodiscard]] Activations At(size_t token, size_t column = 0) const {
    const size_t index = token * columns + column;
    return {values + index, groups + index / kGroup, columns};
  }
};

struct Outputs {
  float* values;
  size_t stride;     // Between tokens.
  bool add = false;  // To what is there, rather than in its place.
};

// One KV head's part of a block: keys as [head size][kBlockTokens], then values as [kBlockTokens][head size].
using HeadBlock = Half*;

// Attention over part of the context, not yet normalized: `head size` weighted values, then these two.
inline constexpr size_t kPartialMax = 0;
inline constexpr size_t kPartialSum = 1;
constexpr size_t PartialSize(size_t head_size) { return head_size + 16; }

struct SpanAttention {
  const float* queries;             // [rows][head size]
  std::span<const size_t> visible;  // For each row, how many of the span's tokens it may see.
  std::span<const HeadBlock> blocks;
  size_t head_size;
  float* partials;  // [rows][PartialSize]
};

// The kernels for one instruction set. A matrix must be used with the set that packed it. Sizes are multiples of
// kGroup.
struct Kernels {
  const char* target;

  // Fills a group of rows from their bytes in a GGUF file.
  void (*pack)(const std::byte* file_rows, const Matrix& matrix, size_t row_group);
  void (*read_row)(const Matrix& matrix, size_t row, float* out);
  // A group of the matrix's rows times each of `tokens` inputs.
  void (*multiply)(const Matrix& matrix, size_t row_group, Activations inputs, size_t tokens, Outputs outputs);

  // These fill the first `size` columns of one token, as floats and quantized.
  void (*normalize)(const float* input, const float* weights, float epsilon, size_t size, Activations out);
  void (*gate)(const float* gates, const float* ups, size_t size, Activations out);
  void (*finish_attention)(const float* partial, size_t size, Activations out);

  // Scales, and turns each pair of neighbours. `turns` holds a cosine for each element, then a signed sine for each.
  void (*rotate)(float* head, const float* turns, float scale, size_t size);
  void (*to_halves)(const float* input, size_t size, Half* out, size_t out_stride);
  void (*attend)(const SpanAttention& span);
  void (*fold_attention)(const float* partial, size_t size, float* total);

  // The index of the first of the largest values. The size is free here.
  size_t (*find_largest)(std::span<const float> values);
};

// The best for this CPU.
const Kernels& ChooseKernels();

}  // namespace portent

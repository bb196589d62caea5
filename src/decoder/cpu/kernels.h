#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decoder/cpu/weight_format.h"

// The arithmetic of the forward pass. Each sum is taken in an order that depends only on the model's sizes and the
// token's position, so a token's result is the same whatever else is in the step.
namespace portent {

// The tokens in a block of the KV cache, and the blocks that attention takes one softmax over.
inline constexpr size_t kBlockTokens = 64;
inline constexpr size_t kSpanBlocks = 4;
inline constexpr size_t kSpanTokens = kSpanBlocks * kBlockTokens;

struct QuantizedGroup {
  int8_t values[kGroup];
  float scale;
  float scaled_sum;
  // -128 times the sum of the values, and of each half of them, which cancels a bias in the weights.
  int32_t offset;
  int32_t half_offsets[2];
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
  const float* queries;             // [rows][head size], scaled so that a weight is 2 to the power of its score.
  std::span<const size_t> visible;  // For each row, how many of the span's tokens it may see.
  std::span<const HeadBlock> blocks;
  HeadBlock next;  // The block likely to be read after these, or null.
  size_t head_size;
  float* partials;  // [rows][PartialSize]
};

// What becomes of a query, key or value after its projection, in this order.
struct HeadSteps {
  enum class Pairs { kNone, kNeighbours, kHalves };

  const float* bias = nullptr;
  const float* norm = nullptr;
  float norm_epsilon = 0;
  Pairs rotation = Pairs::kNone;
  float scale = 1;  // Only with a rotation.
};

// The kernels for one instruction set. A matrix must be packed for the set that uses it. Sizes are multiples of
// kGroup.
struct Kernels {
  const char* target;

  PanelShape panel_shape;

  void (*read_row)(const Matrix& matrix, size_t row, float* out);
  // A group of the matrix's rows times each of `tokens` inputs.
  void (*multiply)(const Matrix& matrix, size_t row_group, Activations inputs, size_t tokens, Outputs outputs);

  // These fill the first `size` columns of one token, as floats and quantized.
  void (*normalize)(const float* input, const float* weights, float epsilon, size_t size, Activations out);
  void (*gate)(const float* gates, const float* ups, size_t size, Activations out);
  void (*finish_attention)(const float* partial, size_t size, Activations out);

  // `turns` holds a cosine for each element, then a signed sine for each.
  void (*finish_head)(float* head, size_t size, const HeadSteps& steps, const float* turns);
  void (*to_halves)(const float* input, size_t size, Half* out, size_t out_stride);
  void (*attend)(const SpanAttention& span);
  void (*fold_attention)(const float* partial, size_t size, float* total);

  // The index of the first of the largest values. The size is free here.
  size_t (*find_largest)(std::span<const float> values);
};

// The best for this CPU.
const Kernels& ChooseKernels();

}  // namespace portent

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
inline constexpr size_t kSpanBlocks = 8;
inline constexpr size_t kSpanTokens = kSpanBlocks * kBlockTokens;

struct QuantizedGroup {
  int8_t values[kGroup];
  float scale;
  float scaled_sum;
  // -128 times the sum of the values, and of each half of them, which cancels a bias in the weights.
  int32_t offset;
  int32_t half_offsets[2];
};

// The input of a matrix: a row for each token, quantized and, if any matrix needs that, as floats.
struct Activations {
  float* values;
  QuantizedGroup* groups;
  size_t columns;
  bool has_values = true;

  [[nodiscard]] Activations At(size_t token, size_t column = 0) const {
    const size_t index = token * columns + column;
    return {values + index, groups + index / kGroup, columns, has_values};
  }
};

struct Outputs {
  float* values;
  size_t stride;     // Between tokens.
  bool add = false;  // To what is there, rather than in its place.
};

// One KV head's part of a block, in 16-bit integers. Three scales for each token come before the keys.
struct HeadBlock {
  static constexpr size_t ValueBytes(size_t head_size) { return kBlockTokens * head_size * sizeof(int16_t); }
  static constexpr size_t KeyBytes(size_t head_size) {
    return kBlockTokens * 3 * sizeof(float) + ValueBytes(head_size);
  }

  std::byte* keys;
  std::byte* values;
};

// Attention over part of the context, not yet normalized: `head size` weighted values, then these two.
inline constexpr size_t kPartialMax = 0;
inline constexpr size_t kPartialSum = 1;
constexpr size_t PartialSize(size_t head_size) { return head_size + 16; }

struct SpanAttention {
  const float* queries;             // [rows][head size], encoded. A weight is 2 to the power of its score.
  std::span<const size_t> visible;  // For each row, how many of the span's tokens it may see.
  std::span<const HeadBlock> blocks;
  HeadBlock next;  // The block likely to be read after these.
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
  void (*multiply)(const Matrix& matrix, size_t row_group, const Activations& inputs, size_t tokens,
                   const Outputs& outputs);

  void (*normalize)(const float* input, const float* weights, float epsilon, size_t size, Activations out);
  // One group of columns, from a group of gates and then one of ups for each token.
  void (*gate)(const float* gates_and_ups, size_t tokens, Activations out);
  // For neighbouring heads of one token.
  void (*finish_attention)(const float* partials, size_t heads, size_t size, Activations out);

  // `turns` holds a cosine for each element, then a signed sine for each.
  void (*finish_head)(float* head, size_t size, const HeadSteps& steps, const float* turns);
  // These two overwrite the head with its 16-bit form.
  void (*encode_query)(float* head, size_t size);
  void (*cache_key)(float* head, size_t size, HeadBlock block, size_t slot);
  void (*cache_value)(const float* head, size_t size, HeadBlock block, size_t slot);
  void (*prefetch_slot)(HeadBlock block, size_t size, size_t slot, bool keys);  // For one of those two.
  void (*attend)(const SpanAttention& span);
  void (*fold_attention)(const float* partial, size_t rows, size_t size, float* total);

  // The index of the first of the largest values. The size is free here.
  size_t (*find_largest)(std::span<const float> values);
};

// The best for this CPU.
const Kernels& ChooseKernels();

}  // namespace portent

// Each instruction set that this CPU runs, against plain arithmetic in doubles.
#include "decoder/cpu/kernels.h"

#include <gtest/gtest.h>
#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>

#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace portent {
namespace {

using Floats = std::vector<float>;

constexpr size_t kColumns = 512;
constexpr size_t kTokens = 11;

struct Rows {
  explicit Rows(size_t tokens) : values(tokens * kColumns), groups(tokens * kColumns / kGroup) {}
  Activations At(size_t token = 0) { return Activations{values.data(), groups.data(), kColumns}.At(token); }
  [[nodiscard]] double Quantized(size_t index) const {
    const QuantizedGroup& group = groups[index / kGroup];
    return double{group.scale} * group.values[index % kGroup];
  }

  Floats values;
  std::vector<QuantizedGroup> groups;
};

class KernelsTest : public testing::TestWithParam<int64_t> {
 protected:
  KernelsTest() {
    hwy::SetSupportedTargetsForTest(GetParam());
    kernels = ChooseKernels();
    hwy::SetSupportedTargetsForTest(0);
  }

  Floats Random(size_t count, float spread = 1) {
    Floats values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, spread)(random);
    return values;
  }

  // The truth about a file's bytes is what ggml's own dequantizer makes of them.
  void CheckProducts(const WeightFormat& format, const std::vector<std::byte>& file, const Floats& inputs) const {
    Floats weights(kGroup * kColumns);
    if (format.type == GGML_TYPE_F32) {
      std::memcpy(weights.data(), file.data(), file.size());
    } else {
      ggml_get_type_traits(format.type)->to_float(file.data(), weights.data(), std::ssize(weights));
    }
    hwy::AlignedVector<std::byte> packed(kGroup * format.row_bytes(kColumns));
    const Matrix matrix{&format, kGroup, kColumns, {packed.data()}};
    PackRows(file.data(), matrix, 0, kernels.panel_shape);

    Rows rows(kTokens);
    const Floats ones(kColumns, 1);
    for (size_t token = 0; token < kTokens; ++token) {
      kernels.normalize(&inputs[token * kColumns], ones.data(), 0, kColumns, rows.At(token));
    }
    Floats products(kTokens * kGroup, 1);
    kernels.multiply(matrix, 0, rows.At(), kTokens, {products.data(), kGroup, /*add=*/true});

    for (size_t row = 0; row < kGroup; ++row) {
      const auto expected_row = std::span(weights).subspan(row * kColumns, kColumns);
      Floats read(kColumns);
      kernels.read_row(matrix, row, read.data());
      for (size_t i = 0; i < kColumns; ++i) ASSERT_NEAR(read[i], expected_row[i], 1e-6 * (1 + std::abs(read[i])));
      for (size_t token = 0; token < kTokens; ++token) {
        double sum = 1;
        double size = 1;
        for (size_t i = 0, at = token * kColumns; i < kColumns; ++i, ++at) {
          const double term = expected_row[i] * (format.is_float() ? rows.values[at] : rows.Quantized(at));
          sum += term;
          size += std::abs(term);
        }
        ASSERT_NEAR(products[token * kGroup + row], sum, 1e-5 * size);
      }
    }
  }

  // One query, seeing each of several lengths of two spans.
  void CheckAttention(size_t size, const Floats& query, const Floats& keys, const Floats& values) const {
    const std::vector<size_t> lengths = {513, 600, 640, 641, 800, 1023, 1024};
    hwy::AlignedVector<std::byte> cache(4 * kSpanBlocks * HeadBlock::KeyBytes(size));
    std::vector<HeadBlock> blocks(2 * kSpanBlocks);
    for (size_t token = 0; token < 2 * kSpanTokens; ++token) {
      std::byte* memory = &cache[token / kBlockTokens * 2 * HeadBlock::KeyBytes(size)];
      const HeadBlock block = blocks[token / kBlockTokens] = {memory, memory + HeadBlock::KeyBytes(size)};
      Floats key(&keys[token * size], keys.data() + (token + 1) * size);
      kernels.cache_key(key.data(), size, block, token % kBlockTokens);
      kernels.cache_value(&values[token * size], size, block, token % kBlockTokens);
    }
    Floats queries;
    for (size_t row = 0; row < lengths.size(); ++row) {
      queries.append_range(query);
      kernels.encode_query(&queries[row * size], size);
    }
    Floats partials[2];
    for (size_t span = 0; span < 2; ++span) {
      std::vector<size_t> visible = lengths;
      for (size_t& count : visible) count = span == 0 ? kSpanTokens : count - kSpanTokens;
      partials[span].resize(lengths.size() * PartialSize(size));
      kernels.attend({queries.data(), visible, std::span(blocks).subspan(span * kSpanBlocks), blocks[0], size,
                      partials[span].data()});
    }
    Rows out(2);
    kernels.fold_attention(partials[1].data(), lengths.size(), size, partials[0].data());
    kernels.finish_attention(partials[0].data(), lengths.size(), size, out.At());

    for (size_t row = 0; row < lengths.size(); ++row) {
      std::vector<double> expected(size);
      double total = 0;
      for (size_t token = 0; token < lengths[row]; ++token) {
        const double weight = std::exp2(std::inner_product(query.begin(), query.end(), &keys[token * size], 0.0));
        total += weight;
        for (size_t i = 0; i < size; ++i) expected[i] += weight * values[token * size + i];
      }
      for (size_t i = 0; i < size; ++i) {
        ASSERT_NEAR(out.values[row * size + i], expected[i] / total, 1e-3 * (1 + std::abs(expected[i] / total)));
      }
    }
  }

  Kernels kernels{};
  std::mt19937 random{1};
};

TEST_P(KernelsTest, EveryFormatMultipliesAsItsDequantizedWeightsDo) {
  for (const WeightFormat& format : kWeightFormats) {
    SCOPED_TRACE(ggml_type_name(format.type));
    std::vector<std::byte> file(kGroup * ggml_row_size(format.type, kColumns));
    ggml_quantize_chunk(format.type, Random(kGroup * kColumns).data(), file.data(), 0, kGroup, kColumns, nullptr);
    CheckProducts(format, file, Random(kTokens * kColumns));
  }
}

TEST_P(KernelsTest, NoSumSaturatesOnTheLargestValues) {
  Floats inputs(kTokens * kColumns);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = i / kColumns % 2 == 0 ? 1 : -1;  // Quantized, all 127 or -127.
  for (const WeightFormat& format : kWeightFormats) {
    if (format.is_float()) continue;
    SCOPED_TRACE(ggml_type_name(format.type));
    const size_t block = ggml_type_size(format.type);
    std::vector<std::byte> file(kGroup * ggml_row_size(format.type, kColumns),
                                format.bits == 8 ? std::byte{0x80} : std::byte{0xFF});
    const Half scales[] = {ggml_fp32_to_fp16(0.5F), ggml_fp32_to_fp16(0.25F)};
    for (size_t at = format.splits_group ? block - sizeof(Half) : 0; at < file.size(); at += block) {
      std::memcpy(&file[at], scales, sizeof(Half) * (format.has_minimum ? 2 : 1));
    }
    CheckProducts(format, file, inputs);
  }
}

TEST_P(KernelsTest, GatingIsSiluAndQuantizingIsToTheNearestStep) {
  constexpr size_t kRows = 19;
  Floats inputs = Random(kRows * 2 * kGroup, 4);
  inputs[0] = -1e4;
  inputs[2 * kGroup] = 1e4;
  Rows out(kRows);
  kernels.gate(inputs.data(), kRows, out.At());
  for (size_t i = 0; i < kRows * kGroup; ++i) {
    const float* gate = &inputs[i / kGroup * 2 * kGroup + i % kGroup];
    const double expected = *gate / (1 + std::exp(-double{*gate})) * gate[kGroup];
    const size_t at = i / kGroup * kColumns + i % kGroup;
    ASSERT_NEAR(out.values[at], expected, 1e-5 * std::abs(expected) + 1e-30);
    ASSERT_NEAR(out.Quantized(at), out.values[at], 0.5001 * out.groups[at / kGroup].scale);
  }
}

TEST_P(KernelsTest, AHeadIsBiasedThenNormalizedThenTurned) {
  constexpr size_t kSize = 96;
  const Floats input = Random(kSize);
  const Floats bias = Random(kSize);
  const Floats norm = Random(kSize);
  const Floats turns = Random(2 * kSize);
  double squares = 0;
  for (size_t i = 0; i < kSize; ++i) squares += std::pow(input[i] + bias[i], 2);
  const auto normalized = [&](size_t i) { return (input[i] + bias[i]) / std::sqrt(squares / kSize + 0.5) * norm[i]; };
  for (const auto pairs : {HeadSteps::Pairs::kNeighbours, HeadSteps::Pairs::kHalves}) {
    Floats head = input;
    kernels.finish_head(head.data(), kSize, {bias.data(), norm.data(), 0.5, pairs, 3}, turns.data());
    for (size_t i = 0; i < kSize; ++i) {
      const size_t partner = pairs == HeadSteps::Pairs::kHalves ? (i + kSize / 2) % kSize : i ^ 1;
      ASSERT_NEAR(head[i], 3 * (normalized(i) * turns[i] + normalized(partner) * turns[kSize + i]), 1e-4);
    }
  }
}

TEST_P(KernelsTest, AttentionOverTwoSpansIsOneSoftmax) {
  for (const size_t size : {64, 96}) {
    Floats values = Random(2 * kSpanTokens * size);
    for (size_t i = 0; i < size; ++i) values[i] *= 1e-4F;  // As for the first token of most models.
    CheckAttention(size, Random(size, 0.3F), Random(values.size()), values);
  }
}

TEST_P(KernelsTest, NoSumInAttentionOverflowsWhenEverythingLinesUp) {
  constexpr size_t kSize = 128;
  CheckAttention(kSize, Floats(kSize, 0.01F), Floats(2 * kSpanTokens * kSize, 1),
                 Floats(2 * kSpanTokens * kSize, -1e6));
}

TEST_P(KernelsTest, TheFirstOfTheLargestIsFoundAtAnySize) {
  for (size_t size = 1; size < 100; ++size) {
    Floats values = Random(size);
    values.back() = values[random() % size] = 9;
    EXPECT_EQ(kernels.find_largest(values), std::ranges::max_element(values) - values.begin());
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, KernelsTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

}  // namespace
}  // namespace portent

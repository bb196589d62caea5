// Each instruction set that this CPU runs, against plain arithmetic in doubles. scripts/test_arm.sh runs it on Arm too.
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
    return double{groups[index / kGroup].scale} * groups[index / kGroup].values[index % kGroup];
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
    const Matrix matrix{&format, kGroup, kColumns, packed.data()};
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
  Floats gates = Random(kColumns, 4);
  gates[0] = -1e4;
  gates[kGroup] = 1e4;
  const Floats ups = Random(kColumns);
  Rows out(1);
  kernels.gate(gates.data(), ups.data(), kColumns, out.At());
  for (size_t i = 0; i < kColumns; ++i) {
    const double expected = gates[i] / (1 + std::exp(-double{gates[i]})) * ups[i];
    ASSERT_NEAR(out.values[i], expected, 1e-5 * std::abs(expected) + 1e-30);
    ASSERT_NEAR(out.Quantized(i), out.values[i], 0.5001 * out.groups[i / kGroup].scale);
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
  constexpr size_t kSize = 96;
  constexpr size_t kBlockHalves = 2 * kBlockTokens * kSize;
  const std::vector<size_t> lengths = {257, 300, 320, 321, 400, 511, 512};
  const Floats queries = Random(lengths.size() * kSize, 0.3F);
  Floats keys = Random(2 * kSpanTokens * kSize);
  Floats values = Random(keys.size());
  std::vector<Half> cache(2 * kSpanBlocks * kBlockHalves);
  for (size_t token = 0; token < 2 * kSpanTokens; ++token) {
    Half* block = &cache[token / kBlockTokens * kBlockHalves];
    kernels.to_halves(&keys[token * kSize], kSize, block + token % kBlockTokens, kBlockTokens);
    kernels.to_halves(&values[token * kSize], kSize, block + (kBlockTokens + token % kBlockTokens) * kSize, 1);
  }
  Floats partials[2];
  for (size_t span = 0; span < 2; ++span) {
    std::vector<HeadBlock> blocks(kSpanBlocks);
    for (size_t i = 0; i < kSpanBlocks; ++i) blocks[i] = &cache[(span * kSpanBlocks + i) * kBlockHalves];
    std::vector<size_t> visible = lengths;
    for (size_t& count : visible) count = span == 0 ? kSpanTokens : count - kSpanTokens;
    partials[span].resize(lengths.size() * PartialSize(kSize));
    kernels.attend({queries.data(), visible, blocks, nullptr, kSize, partials[span].data()});
  }
  for (size_t row = 0; row < lengths.size(); ++row) {
    Rows out(1);
    kernels.fold_attention(&partials[1][row * PartialSize(kSize)], kSize, &partials[0][row * PartialSize(kSize)]);
    kernels.finish_attention(&partials[0][row * PartialSize(kSize)], kSize, out.At());
    std::vector<double> expected(kSize);
    double total = 0;
    for (size_t token = 0; token < lengths[row]; ++token) {
      const double weight = std::exp2(
          std::inner_product(&keys[token * kSize], keys.data() + (token + 1) * kSize, &queries[row * kSize], 0.0));
      total += weight;
      for (size_t i = 0; i < kSize; ++i) expected[i] += weight * values[token * kSize + i];
    }
    for (size_t i = 0; i < kSize; ++i) ASSERT_NEAR(out.values[i], expected[i] / total, 2e-3);
  }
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

// Runs every kernel on seeded data, and prints the instruction set and then a line of results for each. It links no
// library, so tests/test_arm.py can build it for Arm and compare.
#include <cstdio>
#include <random>
#include <vector>

#include "decoder/cpu/kernels.h"

namespace portent {
namespace {

constexpr size_t kSize = 256;
constexpr size_t kTokens = 7;
using Floats = std::vector<float>;

struct Memory {
  alignas(64) std::byte bytes[4 * HeadBlock::KeyBytes(kSize)];
};

class Probe {
 public:
  void Run() {
    std::puts(kernels_.target);
    for (size_t token = 0; token < kTokens; ++token) {
      const Floats input = Random(2 * kSize);
      kernels_.normalize(input.data(), &input[kSize], 1e-5F, kSize, rows_.At(token));
    }
    Print(values_);
    for (const WeightFormat& format : kWeightFormats) Multiply(format);
    kernels_.gate(Random(kTokens * 2 * kGroup).data(), kTokens, rows_);
    Print(values_);
    for (const auto pairs : {HeadSteps::Pairs::kNeighbours, HeadSteps::Pairs::kHalves}) {
      Floats head = Random(kSize);
      const Floats others = Random(4 * kSize);
      kernels_.finish_head(head.data(), kSize, {others.data(), &others[kSize], 1e-5F, pairs, 2}, &others[2 * kSize]);
      head.push_back(static_cast<float>(kernels_.find_largest(head)));
      Print(head);
    }
    Attend();
  }

 private:
  static void Print(const Floats& values) {
    for (const float value : values) std::printf("%g ", value);
    std::puts("");
  }

  Floats Random(size_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(random_() % 20'001) / 10'000 - 1;
    return values;
  }

  void Multiply(const WeightFormat& format) {
    std::vector<std::byte> file(kGroup * format.file_row_bytes(kSize));
    // Clearing the top bit of every exponent keeps scales and floats finite.
    for (size_t i = 0; i < file.size(); ++i) file[i] = static_cast<std::byte>(random_() & (i % 2 == 1 ? 0xBF : 0xFF));
    const Matrix matrix{&format, kGroup, kSize, {memory_.bytes}};
    PackRows(file.data(), matrix, 0, kernels_.panel_shape);
    Floats products(kTokens * kGroup);
    kernels_.multiply(matrix, 0, rows_, kTokens, {products.data(), kGroup});
    Print(products);
    Floats row(kSize);
    kernels_.read_row(matrix, 21, row.data());
    Print(row);
  }

  void Attend() {
    const auto part = [&](size_t index) { return memory_.bytes + index * HeadBlock::KeyBytes(kSize); };
    const HeadBlock blocks[] = {{part(0), part(1)}, {part(2), part(3)}};
    for (size_t token = 0; token < 2 * kBlockTokens; ++token) {
      kernels_.cache_key(Random(kSize).data(), kSize, blocks[token / kBlockTokens], token % kBlockTokens);
      kernels_.cache_value(Random(kSize).data(), kSize, blocks[token / kBlockTokens], token % kBlockTokens);
    }
    const size_t visible[kTokens] = {1, 2, 33, 64, 65, 127, 128};
    Floats partials[2];
    for (Floats& partial : partials) {
      Floats queries = Random(kTokens * kSize);
      for (size_t row = 0; row < kTokens; ++row) kernels_.encode_query(&queries[row * kSize], kSize);
      partial.resize(kTokens * PartialSize(kSize));
      kernels_.attend({queries.data(), visible, blocks, blocks[0], kSize, partial.data()});
    }
    kernels_.fold_attention(partials[1].data(), kTokens, kSize, partials[0].data());
    kernels_.finish_attention(partials[0].data(), kTokens, kSize, rows_);
    Print(values_);
  }

  const Kernels& kernels_ = ChooseKernels();
  std::mt19937 random_{1};
  Floats values_ = Floats(kTokens * kSize);
  std::vector<QuantizedGroup> groups_{kTokens * kSize / kGroup};
  Activations rows_{values_.data(), groups_.data(), kSize};
  Memory memory_{};
};

}  // namespace
}  // namespace portent

int main() { portent::Probe().Run(); }

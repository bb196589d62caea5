// Our decoder against libllama's, on every instruction set that this CPU runs.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>
#include <ranges>

#include "decoder/cpu/cpu_decoder.h"
#include "decoder/llama/llama_decoder.h"
#include "decoder/random_gguf.h"

namespace portent {
namespace {

using Tokens = std::vector<Token>;
using Logits = std::vector<float>;

constexpr uint32_t kVocabulary = 300;  // Not a whole number of groups.

struct RandomModel {
  explicit RandomModel(ggml_type type, const char* architecture = "llama") {
    RandomGguf({.architecture = architecture, .type = type, .vocabulary = kVocabulary}).Write(file);
  }
  ~RandomModel() { std::filesystem::remove(file); }

  const std::filesystem::path file = fmt::format("{}/portent-{}.gguf", testing::TempDir(), getpid());
};

Tokens RandomTokens(size_t count, uint32_t seed = 2) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kVocabulary);
  return tokens;
}

// The logits after the last token, read `slice` tokens a step.
Logits Read(Decoder& decoder, SequenceId sequence, std::span<const Token> tokens,
            size_t slice = Decoder::kMaxStepTokens) {
  for (const auto part : std::views::chunk(tokens, static_cast<ptrdiff_t>(slice))) {
    const Decoder::Input input{sequence, part, 1};
    decoder.Decode({&input, 1}).value();
  }
  return decoder.Logits(0) | std::ranges::to<Logits>();
}

double RelativeError(const Logits& actual, const Logits& expected) {
  double error = 0;
  double size = 0;
  for (const auto [a, b] : std::views::zip(actual, expected)) {
    error += (a - b) * (a - b);
    size += b * b;
  }
  return std::sqrt(error / size);
}

class DecoderTest : public testing::TestWithParam<ggml_type> {
 protected:
  ~DecoderTest() override { hwy::SetSupportedTargetsForTest(0); }
  std::unique_ptr<Decoder> Ours(size_t threads = 2) { return LoadCpuDecoder(model.file, {.threads = threads}).value(); }

  RandomModel model{GetParam()};
  Tokens tokens = RandomTokens(560);  // More than a span of attention, and than a step.
};

TEST_P(DecoderTest, AgreesWithLibllamaOnEveryInstructionSet) {
  const Logits expected = Read(*LoadLlamaDecoder(model.file, {.threads = 2}).value(), 0, tokens);
  // libllama rounds activations to the weights' width and sums attention in halves. test_decoder.py is stricter.
  const double tolerance = ggml_is_quantized(GetParam()) ? 0.04 : GetParam() == GGML_TYPE_BF16 ? 0.02 : 0.01;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const auto ours = Ours();
    EXPECT_LT(RelativeError(Read(*ours, 0, tokens), expected), tolerance) << ours->info().name;
  }
}

TEST_P(DecoderTest, SlicingAndThreadsChangeNoBit) {
  const Logits whole = Read(*Ours(1), 0, tokens);
  for (const size_t slice : {1, 3, 7, 65}) EXPECT_EQ(Read(*Ours(3), 0, tokens, slice), whole) << slice;
}

TEST_P(DecoderTest, ForksThatShareAStepEachGetTheBitsTheyWouldAlone) {
  const auto decoder = Ours();
  Read(*decoder, 0, tokens);
  const Tokens tails[] = {RandomTokens(1, 3), RandomTokens(1, 4), RandomTokens(3, 5), RandomTokens(40, 6)};
  const size_t lengths[] = {560, 560, 512, 490};
  std::vector<Decoder::Input> inputs;
  for (size_t i = 0; i < 4; ++i) {
    decoder->Fork(0, i + 1, lengths[i]);
    inputs.push_back({i + 1, tails[i], 1});
  }
  decoder->Free(0);
  decoder->Decode(inputs).value();
  for (size_t i = 0; i < 4; ++i) {
    Tokens alone = std::span(tokens).first(lengths[i]) | std::ranges::to<Tokens>();
    alone.append_range(tails[i]);
    EXPECT_EQ(decoder->Logits(i) | std::ranges::to<Logits>(), Read(*Ours(), 0, alone)) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Types, DecoderTest,
                         testing::Values(GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                                         GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K,
                                         GGML_TYPE_Q6_K),
                         [](const auto& type) { return ggml_type_name(type.param); });

TEST(Decoders, AgreeOnEachArchitecture) {
  for (const char* architecture : {"qwen2", "qwen3"}) {
    const RandomModel model(GGML_TYPE_F32, architecture);
    const Tokens tokens = RandomTokens(100);
    const Logits expected = Read(*LoadLlamaDecoder(model.file, {}).value(), 0, tokens);
    EXPECT_LT(RelativeError(Read(*LoadCpuDecoder(model.file, {}).value(), 0, tokens), expected), 0.01) << architecture;
  }
}

TEST(Decoders, ATrimmedSequenceForgetsItsTailAndLeavesItsForkAlone) {
  const RandomModel model(GGML_TYPE_F32);
  const Tokens tokens = RandomTokens(100);
  for (const auto& decoder : {LoadCpuDecoder(model.file, {}).value(), LoadLlamaDecoder(model.file, {}).value()}) {
    const Logits expected = Read(*decoder, 0, tokens);
    EXPECT_EQ(decoder->Fork(0, 1, 99), 99);
    EXPECT_EQ(decoder->Trim(0, 70), 70);
    Read(*decoder, 0, RandomTokens(20, 9));
    decoder->Trim(0, 70);
    EXPECT_LT(RelativeError(Read(*decoder, 1, std::span(tokens).last(1)), expected), 0.01);
    EXPECT_LT(RelativeError(Read(*decoder, 0, std::span(tokens).last(30)), expected), 0.01);
  }
}

TEST(CpuDecoder, AFullCacheRefusesAStepAndForksTakeNoRoom) {
  const RandomModel model(GGML_TYPE_Q8_0);
  const auto decoder = LoadCpuDecoder(model.file, {.kv_cache_bytes = size_t{256} << 10}).value();
  const Tokens tokens = RandomTokens(decoder->info().context_size);
  const Logits expected = Read(*decoder, 0, tokens);
  for (SequenceId fork = 1; fork < 50; ++fork) decoder->Fork(0, fork, tokens.size() - 1);
  const Decoder::Input too_much{50, tokens, 1};
  EXPECT_EQ(decoder->Decode({&too_much, 1}).error().code, Code::kBusy);
  EXPECT_EQ(Read(*decoder, 7, std::span(tokens).last(1)), expected);
}

}  // namespace
}  // namespace portent

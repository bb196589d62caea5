// Our decoder against libllama's, on every instruction set that this CPU runs.
#include <ggml-cpp.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>
#include <ranges>

#include "decoder/cpu/cpu_decoder.h"
#include "decoder/llama/llama_decoder.h"

namespace portent {
namespace {

using Tokens = std::vector<Token>;
using Logits = std::vector<float>;

constexpr uint32_t kVocabulary = 300;  // Not a whole number of groups.

// A GGUF file with seeded random weights and no tokenizer.
class RandomModel {
 public:
  explicit RandomModel(ggml_type type, std::string architecture = "llama")
      : type_(type), architecture_(std::move(architecture)) {
    constexpr uint32_t kHidden = 256;
    constexpr uint32_t kFeedForward = 512;
    constexpr uint32_t kHead = 64;
    constexpr uint32_t kKeys = 2 * kHead;
    gguf_set_val_str(gguf_.get(), "general.architecture", architecture_.c_str());
    gguf_set_val_str(gguf_.get(), "tokenizer.ggml.model", "none");
    gguf_set_val_f32(gguf_.get(), (architecture_ + ".attention.layer_norm_rms_epsilon").c_str(), 1e-5F);
    const std::pair<const char*, uint32_t> settings[] = {
        {".block_count", 2},          {".embedding_length", kHidden},  {".feed_forward_length", kFeedForward},
        {".attention.head_count", 4}, {".attention.head_count_kv", 2}, {".context_length", 1024},
        {".vocab_size", kVocabulary}};
    for (const auto& [key, value] : settings) gguf_set_val_u32(gguf_.get(), (architecture_ + key).c_str(), value);

    Add("token_embd.weight", kHidden, kVocabulary);
    Add("output_norm.weight", kHidden);
    for (const std::string layer : {"blk.0.", "blk.1."}) {
      for (const char* name : {"attn_norm.weight", "ffn_norm.weight"}) Add(layer + name, kHidden);
      for (const char* name : {"attn_q.weight", "attn_output.weight"}) Add(layer + name, kHidden, kHidden);
      for (const char* name : {"attn_k.weight", "attn_v.weight"}) Add(layer + name, kHidden, kKeys);
      for (const char* name : {"ffn_gate.weight", "ffn_up.weight"}) Add(layer + name, kHidden, kFeedForward);
      Add(layer + "ffn_down.weight", kFeedForward, kHidden);
    }
    gguf_write_to_file(gguf_.get(), file.c_str(), /*only_meta=*/false);
  }
  ~RandomModel() { std::filesystem::remove(file); }

  const std::filesystem::path file = fmt::format("{}/portent-{}.gguf", testing::TempDir(), getpid());

 private:
  void Add(const std::string& name, int64_t columns, int64_t rows = 1) {
    std::normal_distribution<float> normal(rows == 1 ? 1 : 0, rows == 1 ? 0.2F : 0.06F);
    std::vector<float> values(rows * columns);
    for (float& value : values) value = normal(random_);
    ggml_tensor* tensor = ggml_new_tensor_2d(memory_.get(), rows == 1 ? GGML_TYPE_F32 : type_, columns, rows);
    ggml_quantize_chunk(tensor->type, values.data(), tensor->data, 0, rows, columns, nullptr);
    gguf_add_tensor(gguf_.get(), ggml_set_name(tensor, name.c_str()));
  }

  ggml_type type_;
  std::string architecture_;
  std::mt19937 random_{1};
  ggml_context_ptr memory_{ggml_init({.mem_size = size_t{16} << 20})};
  gguf_context_ptr gguf_{gguf_init_empty()};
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
  Tokens tokens = RandomTokens(300);
};

TEST_P(DecoderTest, AgreesWithLibllamaOnEveryInstructionSet) {
  const Logits expected = Read(*LoadLlamaDecoder(model.file, {.threads = 2}).value(), 0, tokens);
  // Both round activations to the weights' width, each in its own way.
  const double tolerance = ggml_is_quantized(GetParam()) ? 0.04 : GetParam() == GGML_TYPE_BF16 ? 0.02 : 0.004;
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
  const size_t lengths[] = {300, 300, 256, 270};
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
                         testing::Values(GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0),
                         [](const auto& type) { return ggml_type_name(type.param); });

TEST(Decoders, ATrimmedSequenceForgetsItsTailAndLeavesItsForkAlone) {
  const RandomModel model(GGML_TYPE_F32);
  const Tokens tokens = RandomTokens(100);
  for (const auto& decoder : {LoadCpuDecoder(model.file, {}).value(), LoadLlamaDecoder(model.file, {}).value()}) {
    const Logits expected = Read(*decoder, 0, tokens);
    EXPECT_EQ(decoder->Fork(0, 1, 99), 99);
    EXPECT_EQ(decoder->Trim(0, 70), 70);
    Read(*decoder, 0, RandomTokens(20, 9));
    decoder->Trim(0, 70);
    EXPECT_LT(RelativeError(Read(*decoder, 1, std::span(tokens).last(1)), expected), 0.004);
    EXPECT_LT(RelativeError(Read(*decoder, 0, std::span(tokens).last(30)), expected), 0.004);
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

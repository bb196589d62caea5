#include "decoder/cpu/cpu_decoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "decoder/cpu/attention.h"

namespace portent {
namespace {

constexpr size_t kMaxSequences = 256;

// A row of floats for each token of a step.
class Rows {
 public:
  explicit Rows(size_t width) : width_(width), memory_(Decoder::kMaxStepTokens * width * sizeof(float)) {}

  float* operator[](size_t token) const { return reinterpret_cast<float*>(memory_.data()) + token * width_; }
  [[nodiscard]] Outputs At(size_t column, bool add = false) const { return {(*this)[0] + column, width_, add}; }

 private:
  size_t width_;
  Pages memory_;
};

// The same, with their quantized form.
class ActivationRows {
 public:
  explicit ActivationRows(size_t width)
      : width_(width), values_(width), groups_(Decoder::kMaxStepTokens * width / kGroup) {}

  [[nodiscard]] Activations At(size_t token = 0, size_t column = 0) {
    return Activations{values_[0], groups_.data(), width_}.At(token, column);
  }

 private:
  size_t width_;
  Rows values_;
  std::vector<QuantizedGroup> groups_;
};

class CpuDecoder final : public Decoder {
 public:
  CpuDecoder(const Kernels& kernels, std::unique_ptr<Team> team, Weights weights, size_t kv_cache_bytes)
      : kernels_(kernels),
        team_(std::move(team)),
        weights_(std::move(weights)),
        cache_(sizes_, kMaxSequences, kv_cache_bytes),
        info_{.name = fmt::format("Portent's, on {}", kernels.target),
              .vocabulary_size = sizes_.vocabulary,
              .context_size = std::min(sizes_.context, cache_.capacity()),
              .max_sequences = kMaxSequences,
              .batch_invariant = true,
              .parameters = weights_.parameters},
        scratch_(team_->size(), hwy::AlignedVector<float>(kMaxStepTokens * std::max(sizes_.head_size, 2 * kGroup))) {}

  [[nodiscard]] const DecoderInfo& info() const override { return info_; }

  Result<void> Decode(std::span<const Input> inputs) override {
    PORTENT_TRY(Admit(inputs));
    ForEachToken(tokens_.size(), [&](size_t token) { Embed(token); });
    attention_.Plan(places_);
    for (size_t layer = 0; layer < sizes_.layers; ++layer) {
      Attend(layer);
      FeedForward(weights_.layers[layer]);
    }
    ComputeLogits();
    return {};
  }

  [[nodiscard]] std::span<const float> Logits(size_t output) const override {
    return {logits_[output], sizes_.vocabulary};
  }

  size_t Fork(SequenceId from, SequenceId to, size_t length) override {
    cache_.Fork(from, to, length);
    return length;
  }

  size_t Trim(SequenceId sequence, size_t length) override {
    cache_.Trim(sequence, length);
    return cache_.Length(sequence);
  }

 private:
  Result<void> Admit(std::span<const Input> inputs) {
    size_t blocks = 0;
    for (const Input& input : inputs) {
      blocks += cache_.BlocksToExtend(input.sequence, input.tokens.size());
      const auto unknown = [&](Token token) { return static_cast<size_t>(token) >= sizes_.vocabulary; };
      if (std::ranges::any_of(input.tokens, unknown)) return Fail(Code::kInternal, "a token is outside the vocabulary");
    }
    if (blocks > cache_.free_blocks()) return Fail(Code::kBusy, "the KV cache is full");

    tokens_.clear();
    places_.clear();
    outputs_.clear();
    for (const Input& input : inputs) {
      for (size_t i = 0; i < input.tokens.size(); ++i) {
        if (i + input.outputs >= input.tokens.size()) outputs_.push_back(tokens_.size());
        tokens_.push_back(input.tokens[i]);
        places_.push_back({input.sequence, cache_.Length(input.sequence) + i});
      }
      cache_.Extend(input.sequence, input.tokens.size());
    }
    return {};
  }

  template <class Work>
  void ForEachToken(size_t count, const Work& work) {
    constexpr size_t kTokensPerTask = 8;
    team_->For((count + kTokensPerTask - 1) / kTokensPerTask, [&](size_t task, size_t) {
      for (size_t i = task * kTokensPerTask; i < std::min(count, (task + 1) * kTokensPerTask); ++i) work(i);
    });
  }

  void Embed(size_t token) {
    kernels_.read_row(weights_.embedding, tokens_[token], state_[token]);
    float* cosines = turns_[token];
    float* sines = cosines + sizes_.head_size;
    const size_t pairs = sizes_.head_size / 2;
    const bool neighbours = weights_.rope_pairs == HeadSteps::Pairs::kNeighbours;
    for (size_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(places_[token].position) * weights_.rope_frequencies[pair];
      const size_t first = neighbours ? 2 * pair : pair;
      const size_t second = first + (neighbours ? 1 : pairs);
      cosines[first] = cosines[second] = static_cast<float>(std::cos(angle));
      sines[second] = static_cast<float>(std::sin(angle));
      sines[first] = -sines[second];
    }
  }

  void Normalize(size_t token, const std::vector<float>& norm, size_t into) {
    kernels_.normalize(state_[token], norm.data(), weights_.norm_epsilon, sizes_.hidden, normalized_.At(into));
  }

  void AddProduct(const Matrix& matrix, Activations inputs) {
    team_->For(matrix.row_groups(), [&](size_t group, size_t) {
      kernels_.multiply(matrix, group, inputs, tokens_.size(), state_.At(group * kGroup, /*add=*/true));
    });
  }

  void ProjectHead(const Projection& projection, size_t head, HeadSteps steps, Outputs out) {
    const size_t size = sizes_.head_size;
    for (size_t row = 0; row < size; row += kGroup) {
      kernels_.multiply(projection.matrix, (head * size + row) / kGroup, normalized_.At(), tokens_.size(),
                        {out.values + row, out.stride});
    }
    if (!projection.bias.empty()) steps.bias = &projection.bias[head * size];
    if (!projection.head_norm.empty()) steps.norm = projection.head_norm.data();
    steps.norm_epsilon = weights_.norm_epsilon;
    for (size_t token = 0; token < tokens_.size(); ++token) {
      kernels_.finish_head(out.values + token * out.stride, size, steps, turns_[token]);
    }
  }

  void ComputeQueries(const LayerWeights& layer, size_t head) {
    const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(sizes_.head_size));
    ProjectHead(layer.query, head, {.rotation = weights_.rope_pairs, .scale = scale},
                queries_.At(head * sizes_.head_size));
  }

  void CacheHead(size_t layer, size_t kv_head, bool keys, float* scratch) {
    const size_t size = sizes_.head_size;
    ProjectHead(keys ? weights_.layers[layer].key : weights_.layers[layer].value, kv_head,
                {.rotation = keys ? weights_.rope_pairs : HeadSteps::Pairs::kNone}, {scratch, size});
    for (size_t token = 0; token < tokens_.size(); ++token, scratch += size) {
      const auto [sequence, position] = places_[token];
      HeadBlock block = cache_.Head(cache_.Blocks(sequence)[position / kBlockTokens], layer, kv_head);
      const size_t slot = position % kBlockTokens;
      kernels_.to_halves(scratch, size, block + (keys ? slot : (kBlockTokens + slot) * size), keys ? kBlockTokens : 1);
    }
  }

  void Attend(size_t index) {
    const LayerWeights& layer = weights_.layers[index];
    ForEachToken(tokens_.size(), [&](size_t token) { Normalize(token, layer.attention_norm, token); });
    team_->For(sizes_.heads + 2 * sizes_.kv_heads, [&](size_t head, size_t member) {
      if (head < sizes_.heads) return ComputeQueries(layer, head);
      head -= sizes_.heads;
      CacheHead(index, head % sizes_.kv_heads, /*keys=*/head < sizes_.kv_heads, scratch_[member].data());
    });
    attention_.Run(index, queries_[0], attended_.At());
    AddProduct(layer.attention_output, attended_.At());
  }

  void FeedForward(const LayerWeights& layer) {
    ForEachToken(tokens_.size(), [&](size_t token) { Normalize(token, layer.feed_forward_norm, token); });
    team_->For(layer.gate.row_groups(), [&](size_t group, size_t member) {
      float* gates = scratch_[member].data();
      kernels_.multiply(layer.gate, group, normalized_.At(), tokens_.size(), {gates, 2 * kGroup});
      kernels_.multiply(layer.up, group, normalized_.At(), tokens_.size(), {gates + kGroup, 2 * kGroup});
      for (size_t token = 0; token < tokens_.size(); ++token, gates += 2 * kGroup) {
        kernels_.gate(gates, gates + kGroup, kGroup, gated_.At(token, group * kGroup));
      }
    });
    AddProduct(layer.down, gated_.At());
  }

  void ComputeLogits() {
    if (outputs_.empty()) return;
    ForEachToken(outputs_.size(), [&](size_t output) { Normalize(outputs_[output], weights_.output_norm, output); });
    team_->For(weights_.output.row_groups(), [&](size_t group, size_t) {
      kernels_.multiply(weights_.output, group, normalized_.At(), outputs_.size(), logits_.At(group * kGroup));
    });
  }

  const Kernels& kernels_;
  std::unique_ptr<Team> team_;
  const Weights weights_;
  const ModelSizes& sizes_ = weights_.sizes;
  KvCache cache_;
  DecoderInfo info_;
  Attention attention_{sizes_, kernels_, cache_, *team_};

  // The current step.
  std::vector<Token> tokens_;
  std::vector<TokenPlace> places_;
  std::vector<size_t> outputs_;  // The tokens that need logits.
  Rows state_{sizes_.hidden};
  Rows turns_{2 * sizes_.head_size};
  Rows queries_{sizes_.heads * sizes_.head_size};
  Rows logits_{weights_.output.row_groups() * kGroup};
  ActivationRows normalized_{sizes_.hidden};
  ActivationRows attended_{sizes_.heads * sizes_.head_size};
  ActivationRows gated_{sizes_.feed_forward};
  std::vector<hwy::AlignedVector<float>> scratch_;  // For each member of the team.
};

}  // namespace

Result<std::unique_ptr<Decoder>> LoadCpuDecoder(const std::filesystem::path& file, const DecoderOptions& options) {
  const GgufFile gguf = PORTENT_TRY(GgufFile::Open(file));
  const Kernels& kernels = ChooseKernels();
  auto team = std::make_unique<Team>(options.threads);
  Weights weights = PORTENT_TRY(LoadWeights(gguf, kernels, options.trial ? nullptr : team.get()));
  return std::make_unique<CpuDecoder>(kernels, std::move(team), std::move(weights), options.kv_cache_bytes);
}

}  // namespace portent

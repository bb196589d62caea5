#include "decoder/cpu/cpu_decoder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <ranges>

#include "decoder/cpu/attention.h"

namespace portent {
namespace {

constexpr size_t kMaxSequences = 256;

// A row of floats for each token.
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
  ActivationRows(size_t width, bool has_values)
      : width_(width), has_values_(has_values), values_(width), groups_(Decoder::kMaxStepTokens * width / kGroup) {}

  [[nodiscard]] Activations At(size_t token = 0, size_t column = 0) {
    return Activations{values_[0], groups_.data(), width_, has_values_}.At(token, column);
  }

 private:
  size_t width_;
  bool has_values_;
  Rows values_;
  std::vector<QuantizedGroup> groups_;
};

class CpuDecoder final : public Decoder {
 public:
  CpuDecoder(const Kernels& kernels, std::unique_ptr<Team> team, Weights weights, const DecoderOptions& options)
      : kernels_(kernels),
        team_(std::move(team)),
        weights_(std::move(weights)),
        cache_(sizes_, kMaxSequences, options.kv_cache_bytes),
        info_{.name = fmt::format("Portent's, on {}", kernels.target),
              .vocabulary_size = sizes_.vocabulary,
              .context_size = std::min({sizes_.context, cache_.capacity(), options.most_context}),
              .max_sequences = kMaxSequences,
              .batch_invariant = true,
              .parameters = weights_.parameters},
        scratch_(team_->size(),
                 hwy::AlignedVector<float>(Decoder::kMaxStepTokens * std::max(sizes_.head_size, 2 * kGroup))) {}

  [[nodiscard]] const DecoderInfo& info() const override { return info_; }

  Result<void> Decode(std::span<const Input> inputs) override {
    PORTENT_TRY(Admit(inputs));
    TakeStep();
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
    for (const Input& input : inputs) {
      for (size_t i = 0; i < input.tokens.size(); ++i) {
        tokens_.push_back({input.tokens[i], input.sequence, cache_.Length(input.sequence) + i,
                           i + input.outputs >= input.tokens.size()});
      }
      cache_.Extend(input.sequence, input.tokens.size());
    }
    return {};
  }

  void TakeStep() {
    ForEachToken(tokens_.size(), [&](size_t token) { Embed(token); });
    attention_.Plan(tokens_);
    for (size_t index = 0; index < sizes_.layers; ++index) {
      const LayerWeights& layer = weights_.layers[index];

      Project(index);
      if (index + 1 == sizes_.layers) KeepOnlyOutputs();
      if (tokens_.empty()) return;
      attention_.Run(index, queries_[0], attended_.At());
      AddProduct(layer.attention_output, attended_.At());
      FeedForward(layer);
    }
    ComputeLogits();
  }

  // Once its last keys and values are cached, nothing more of a token matters unless it needs logits.
  void KeepOnlyOutputs() {
    if (std::ranges::all_of(tokens_, &StepToken::is_output)) return;
    size_t kept = 0;
    for (size_t token = 0; token < tokens_.size(); ++token) {
      if (!tokens_[token].is_output) continue;
      std::memmove(state_[kept], state_[token], sizes_.hidden * sizeof(float));
      std::memmove(queries_[kept], queries_[token], sizes_.heads * sizes_.head_size * sizeof(float));
      tokens_[kept++] = tokens_[token];
    }
    tokens_.resize(kept);
    attention_.Plan(tokens_);
  }

  template <class Work>
  void ForEachToken(size_t count, const Work& work) {
    constexpr size_t kTokensPerTask = 8;
    team_->For((count + kTokensPerTask - 1) / kTokensPerTask, [&](size_t task, size_t) {
      for (size_t i = task * kTokensPerTask; i < std::min(count, (task + 1) * kTokensPerTask); ++i) work(i);
    });
  }

  void Embed(size_t token) {
    kernels_.read_row(weights_.embedding, tokens_[token].id, state_[token]);
    float* cosines = turns_[token];
    float* sines = cosines + sizes_.head_size;
    const size_t pairs = sizes_.head_size / 2;
    const bool neighbours = weights_.rope_pairs == HeadSteps::Pairs::kNeighbours;
    for (size_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(tokens_[token].position) * weights_.rope_frequencies[pair];
      const size_t first = neighbours ? 2 * pair : pair;
      const size_t second = first + (neighbours ? 1 : pairs);
      cosines[first] = cosines[second] = static_cast<float>(std::cos(angle));
      sines[second] = static_cast<float>(std::sin(angle));
      sines[first] = -sines[second];
    }
  }

  void Normalize(const std::vector<float>& norm) {
    ForEachToken(tokens_.size(), [&](size_t token) {
      kernels_.normalize(state_[token], norm.data(), weights_.norm_epsilon, sizes_.hidden, normalized_.At(token));
    });
  }

  void AddProduct(const Matrix& matrix, Activations inputs) {
    team_->For(matrix.row_groups(), [this, &matrix, inputs](size_t group, size_t) {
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
    const size_t size = sizes_.head_size;
    const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(size));
    ProjectHead(layer.query, head, {.rotation = weights_.rope_pairs, .scale = scale}, queries_.At(head * size));
    for (size_t token = 0; token < tokens_.size(); ++token) kernels_.encode_query(queries_[token] + head * size, size);
  }

  void CacheHead(size_t layer, size_t kv_head, bool keys, float* scratch) {
    const size_t size = sizes_.head_size;
    const Projection& projection = keys ? weights_.layers[layer].key : weights_.layers[layer].value;
    const auto block = [&](const StepToken& token) {
      return cache_.Head(cache_.Blocks(token.sequence)[token.position / kBlockTokens], layer, kv_head);
    };
    for (const StepToken& token : tokens_ | std::views::take(8)) {
      kernels_.prefetch_slot(block(token), size, token.position % kBlockTokens, keys);
    }
    ProjectHead(projection, kv_head, {.rotation = keys ? weights_.rope_pairs : HeadSteps::Pairs::kNone},
                {scratch, size});
    for (const StepToken& token : tokens_) {
      const size_t slot = token.position % kBlockTokens;
      keys ? kernels_.cache_key(scratch, size, block(token), slot)
           : kernels_.cache_value(scratch, size, block(token), slot);
      scratch += size;
    }
  }

  void Project(size_t index) {
    const LayerWeights& layer = weights_.layers[index];
    Normalize(layer.attention_norm);
    team_->For(sizes_.heads + 2 * sizes_.kv_heads, [this, &layer, index](size_t head, size_t member) {
      if (head < sizes_.heads) return ComputeQueries(layer, head);
      head -= sizes_.heads;
      CacheHead(index, head % sizes_.kv_heads, /*keys=*/head < sizes_.kv_heads, scratch_[member].data());
    });
  }

  void FeedForward(const LayerWeights& layer) {
    Normalize(layer.feed_forward_norm);
    team_->For(layer.gate.row_groups(), [&](size_t group, size_t member) {
      float* gates = scratch_[member].data();
      kernels_.multiply(layer.gate, group, normalized_.At(), tokens_.size(), {gates, 2 * kGroup});
      kernels_.multiply(layer.up, group, normalized_.At(), tokens_.size(), {gates + kGroup, 2 * kGroup});
      kernels_.gate(gates, tokens_.size(), gated_.At(0, group * kGroup));
    });
    AddProduct(layer.down, gated_.At());
  }

  void ComputeLogits() {
    Normalize(weights_.output_norm);
    team_->For(weights_.output.row_groups(), [&](size_t group, size_t) {
      kernels_.multiply(weights_.output, group, normalized_.At(), tokens_.size(), logits_.At(group * kGroup));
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
  std::vector<StepToken> tokens_;
  Rows state_{sizes_.hidden};
  Rows logits_{weights_.output.row_groups() * kGroup};
  Rows turns_{2 * sizes_.head_size};
  Rows queries_{sizes_.heads * sizes_.head_size};

  ActivationRows normalized_{sizes_.hidden, weights_.has_float_matrices};
  ActivationRows attended_{sizes_.heads * sizes_.head_size, weights_.has_float_matrices};
  ActivationRows gated_{sizes_.feed_forward, weights_.has_float_matrices};
  std::vector<hwy::AlignedVector<float>> scratch_;  // For each member of the team.
};

}  // namespace

Result<std::unique_ptr<Decoder>> LoadCpuDecoder(const std::filesystem::path& file, const DecoderOptions& options) {
  const GgufFile gguf = PORTENT_TRY(GgufFile::Open(file));
  const Kernels& kernels = ChooseKernels();
  auto team = std::make_unique<Team>(options.threads);
  Weights weights = PORTENT_TRY(LoadWeights(gguf, kernels, *team, options.trial));
  return std::make_unique<CpuDecoder>(kernels, std::move(team), std::move(weights), options);
}

}  // namespace portent

#include "generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "decoder/cpu/kernels.h"
#include "generate/grammar/json_schema.h"

namespace portent {
namespace {

// Dividing by less could overflow, and would leave only the likeliest token anyway.
constexpr float kLowestTemperature = 1e-6F;

Result<Token> FindLikeliest(std::span<const float> logits) {
  const auto likeliest = static_cast<Token>(ChooseKernels().find_largest(logits));
  if (std::isfinite(logits[likeliest])) return likeliest;
  return Fail(Code::kInternal, "the model's output is not a number; its file may be corrupt");
}

}  // namespace

Result<Sampler> Sampler::Create(const InputOptions& options, const Tokenizer& tokenizer) {
  Sampler sampler(options, tokenizer);
  if (options.grammar || options.json_schema) {
    const std::string gbnf = options.grammar ? *options.grammar : PORTENT_TRY(SchemaToGbnf(*options.json_schema));
    sampler.grammar_ = Grammar(PORTENT_TRY(ParseGbnf(gbnf)));
  }
  return sampler;
}

Sampler::Sampler(const InputOptions& options, const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      greedy_(options.temperature < kLowestTemperature || options.top_k == 1U),
      temperature_(greedy_ ? 0 : options.temperature),
      banned_(options.ignore_eos ? tokenizer.end_tokens() : std::span<const Token>()),
      chain_(llama_sampler_chain_init(llama_sampler_chain_default_params())) {
  const auto add = [&](llama_sampler* step) { llama_sampler_chain_add(chain_.get(), step); };
  if (greedy_) {
    add(llama_sampler_init_greedy());
    return;
  }
  add(llama_sampler_init_top_k(static_cast<int32_t>(std::min<uint32_t>(options.top_k.value_or(0), INT32_MAX))));
  add(llama_sampler_init_temp(options.temperature));
  add(llama_sampler_init_top_p(options.top_p, 1));
  // To libllama, the largest seed means a random one.
  add(llama_sampler_init_dist(options.seed ? *options.seed % LLAMA_DEFAULT_SEED : LLAMA_DEFAULT_SEED));
}

Result<Token> Sampler::Pick(std::span<const float> logits) {
  Token token = PORTENT_TRY(FindLikeliest(logits));
  if (!greedy_ || std::ranges::contains(banned_, token)) {
    ListCandidates(logits);
    token = Draw();
  }
  if (!grammar_) return token;
  // Trying the whole vocabulary takes longer than a step, and the model's own choice is usually allowed.
  if (!PORTENT_TRY(FitsGrammar(token))) {
    ListCandidates(logits);
    PORTENT_TRY(KeepWhatFitsGrammar());
    token = Draw();
  }
  grammar_->Accept(tokenizer_->Piece(token));
  return token;
}

void Sampler::ListCandidates(std::span<const float> logits) {
  candidates_.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) candidates_[i] = {static_cast<Token>(i), logits[i], 0};
  for (const Token token : banned_) candidates_[token].logit = -INFINITY;
}

Token Sampler::Draw() {
  llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
  llama_sampler_apply(chain_.get(), &array);
  return array.data[array.selected].id;
}

Result<bool> Sampler::FitsGrammar(Token token) {
  if (std::ranges::contains(tokenizer_->end_tokens(), token)) return grammar_->may_end();
  const std::string piece = tokenizer_->Piece(token);
  return piece.empty() ? false : grammar_->Allows(piece);
}

// A token that is a hundred million times less likely than one that fits is not tried.
Result<void> Sampler::KeepWhatFitsGrammar() {
  constexpr ptrdiff_t kTriedFirst = 256;
  const float margin = temperature_ * std::log(1e8F);
  std::ranges::partial_sort(candidates_, candidates_.begin() + std::min(kTriedFirst, std::ssize(candidates_)),
                            std::greater(), &llama_token_data::logit);
  float best = -INFINITY;
  size_t kept = 0;
  for (const llama_token_data candidate : candidates_) {
    if (candidate.logit <= best - margin || !PORTENT_TRY(FitsGrammar(candidate.id))) continue;
    best = std::max(best, candidate.logit);
    candidates_[kept++] = candidate;
  }
  candidates_.resize(kept);
  if (kept == 0) return Fail(Code::kRejected, "the grammar allows no token of this model at this point");
  return {};
}

Result<float> Probability(std::span<const float> logits, Token token) {
  const double largest = logits[PORTENT_TRY(FindLikeliest(logits))];
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return static_cast<float>(std::exp(logits[token] - largest) / sum);
}

}  // namespace portent

#include "generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "decoder/cpu/kernels.h"

namespace portent {
namespace {

// Dividing by less could overflow, and would leave only the likeliest token anyway.
constexpr float kLowestTemperature = 1e-6F;

}  // namespace

Sampler::Sampler(const InputOptions& options, std::span<const Token> banned)
    : greedy_(options.temperature < kLowestTemperature || options.top_k == 1U),
      banned_(banned),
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
  const auto likeliest = static_cast<Token>(ChooseKernels().find_largest(logits));
  if (!std::isfinite(logits[likeliest])) {
    return Fail(Code::kInternal, "the model's output is not a number; its file may be corrupt");
  }
  if (greedy_ && !std::ranges::contains(banned_, likeliest)) return likeliest;

  candidates_.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) candidates_[i] = {static_cast<Token>(i), logits[i], 0};
  for (const Token token : banned_) candidates_[token].logit = -std::numeric_limits<float>::infinity();
  llama_token_data_array array{candidates_.data(), candidates_.size(), -1, false};
  llama_sampler_apply(chain_.get(), &array);
  return array.data[array.selected].id;
}

}  // namespace portent

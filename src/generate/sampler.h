#pragma once

#include <llama-cpp.h>

#include <span>
#include <vector>

#include "decoder/decoder.h"
#include "portent/input_options.h"

namespace portent {

// Picks each token of one response.
class Sampler {
 public:
  // `banned` must outlive the sampler.
  Sampler(const InputOptions& options, std::span<const Token> banned);

  Result<Token> Pick(std::span<const float> logits);

 private:
  bool greedy_;
  std::span<const Token> banned_;
  llama_sampler_ptr chain_;
  std::vector<llama_token_data> candidates_;
};

}  // namespace portent

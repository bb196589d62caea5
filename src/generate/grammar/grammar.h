#pragma once

#include <llama-cpp.h>

#include <span>

#include "generate/tokenizer.h"

namespace portent {

// Follows one response through a GBNF grammar, on libllama.
class Grammar {
 public:
  static Result<Grammar> Compile(const std::string& gbnf, const Tokenizer& tokenizer);

  // Sets the logits of tokens that can't come next to minus infinity.
  Result<void> Mask(std::span<llama_token_data> candidates);

  // `token` must have passed Mask, and not be an end token.
  Result<void> Accept(Token token);

 private:
  Grammar(llama_sampler_ptr sampler, const Tokenizer& tokenizer)
      : sampler_(std::move(sampler)), tokenizer_(&tokenizer) {}

  llama_sampler_ptr sampler_;
  const Tokenizer* tokenizer_;
  std::string partial_character_;
};

}  // namespace portent

#pragma once

#include <llama-cpp.h>

#include <vector>

#include "generate/grammar/grammar.h"
#include "generate/tokenizer.h"
#include "portent/input_options.h"

namespace portent {

// Picks each token of one response.
class Sampler {
 public:
  // Fails if the options hold a grammar or a schema that can't be used.
  static Result<Sampler> Create(const InputOptions& options, const Tokenizer& tokenizer);

  Result<Token> Pick(std::span<const float> logits);

 private:
  Sampler(const InputOptions& options, const Tokenizer& tokenizer);

  void ListCandidates(std::span<const float> logits);
  Token Draw();
  Result<bool> FitsGrammar(Token token);
  Result<void> KeepWhatFitsGrammar();

  const Tokenizer* tokenizer_;
  bool greedy_;
  float temperature_;
  std::span<const Token> banned_;
  llama_sampler_ptr chain_;
  std::optional<Grammar> grammar_;
  std::vector<llama_token_data> candidates_;
};

// The model's probability for one token.
Result<float> Probability(std::span<const float> logits, Token token);

}  // namespace portent

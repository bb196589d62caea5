#pragma once

#include "generate/tokenizer.h"
#include "portent/input_options.h"

namespace portent {

// Refuses options that are out of range or that contradict each other.
Result<void> CheckOptions(const InputOptions& options);

struct Prompt {
  Tokens tokens;        // The context, then the input.
  size_t input_tokens;  // Not counting a start token.
};

// Puts an input after its context. It is an error if they exceed `context_size`, or leave no room for an answer
// that is awaited.
Result<Prompt> BuildPrompt(const Tokenizer& tokenizer, Tokens context, const InputOptions& input, bool awaits_answer,
                           size_t context_size);

}  // namespace portent

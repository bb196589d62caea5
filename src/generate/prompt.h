#pragma once

#include "base/limits.h"
#include "generate/chat_template.h"

namespace portent {

// Refuses options that are out of range or that contradict each other.
Result<void> CheckOptions(const InputOptions& options, const Limits& limits);

// The bytes of its grammar or schema.
size_t GrammarSize(const InputOptions& options);

// The input's messages, or the part of its text that token_offset and max_tokens pick.
Result<Tokens> EncodeInput(const Tokenizer& tokenizer, const InputOptions& input, ChatPosition position);

// Puts an input after its context, or after a start token if the model wants one. It is an error if they exceed
// `context_size`, or leave no room for an answer that is awaited.
Result<Tokens> JoinPrompt(const Tokenizer& tokenizer, Tokens context, const Tokens& added, bool awaits_answer,
                          size_t context_size);

}  // namespace portent

#pragma once

#include "generate/tokenizer.h"
#include "portent/input_options.h"

namespace portent {

struct ChatPosition {
  bool opens_conversation;  // Nothing comes before, so the template's own system prompt applies.
  bool awaits_answer;       // The assistant's turn is to begin.
};

// Lays messages out by the model's chat template. Only the template can contribute control tokens.
Result<Tokens> EncodeChat(const Tokenizer& tokenizer, std::vector<Message> messages, ChatPosition position);

// What the template puts after the assistant's answer.
Result<Tokens> EncodeEndOfAnswer(const Tokenizer& tokenizer);

}  // namespace portent

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace portent {

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

// What a session is given to read or to answer. For each max_ field, unset and 0 both mean no cap.
struct InputOptions {
  std::string text;
  std::vector<Message> messages;  // In place of `text`; laid out by the model's chat template.
  bool special_tokens = false;    // Whether control tokens spelled out in `text` count as such.

  std::optional<uint32_t> token_offset;  // Tokens of this input to skip.
  std::optional<uint32_t> max_tokens;    // Tokens of this input to read, after those skipped.

  // The rest concerns only Execute.
  bool ignore_context = false;
  bool keep = false;  // The input and the response join the context.
  std::optional<uint32_t> max_output_tokens;
  std::optional<uint32_t> ts_interval;  // Safety scores: unset for none, 0 in the summary, N also at every Nth token.
  bool ignore_eos = false;
  std::vector<std::string> stop;

  float temperature = 0;  // 0 always takes the likeliest token.
  std::optional<uint32_t> top_k;
  float top_p = 1;
  std::optional<uint32_t> seed;

  // At most one of these holds the response to a form.
  std::optional<std::string> grammar;      // GBNF.
  std::optional<std::string> json_schema;  // As JSON text.

  bool speculate = true;  // Guessing ahead from the context changes the speed, and never the response.
};

struct ResponseChunk {
  std::string text;  // Whole UTF-8 characters. Empty only if it is time for scores and no text is ready.
  std::optional<std::vector<float>> ts_scores;  // Probabilities, for the response up to and including `text`.
};

enum class FinishReason {
  kStop,    // The model ended its turn, or wrote a stop string.
  kLength,  // max_output_tokens was reached, or the context is full.
};

struct ResponseSummary {
  std::optional<std::vector<float>> ts_scores;
  FinishReason finish_reason = FinishReason::kStop;
  uint32_t input_tokens = 0;  // Of this call alone, without the context.
  uint32_t output_tokens = 0;
  uint32_t context_tokens = 0;  // What came before the input, counting a start token.
  uint32_t cached_tokens = 0;   // Of the context and the input, those that did not have to be read again.
};

}  // namespace portent

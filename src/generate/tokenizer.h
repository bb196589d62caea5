#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "decoder/decoder.h"

struct llama_model;
struct llama_vocab;

namespace portent {

using Tokens = std::vector<Token>;

// The vocabulary of a GGUF file, on libllama. Any thread may use it.
class Tokenizer {
 public:
  static Result<Tokenizer> Load(const std::filesystem::path& file);

  // Adds no start token. Control tokens spelled out in the text stay plain text unless `control_tokens` is set.
  [[nodiscard]] Result<Tokens> Encode(std::string_view text, bool control_tokens = false) const;

  // The bytes that a token adds to a response: none for a control token, and not always whole characters.
  [[nodiscard]] std::string Piece(Token token) const;

  // How a control token is written, or nothing for an ordinary token.
  [[nodiscard]] std::optional<std::string_view> ControlSpelling(Token token) const;
  [[nodiscard]] bool SwallowsSpaceAfter(Token token) const;

  [[nodiscard]] size_t size() const;
  [[nodiscard]] std::optional<Token> start_token() const;  // If the model wants one before every text.
  [[nodiscard]] const Tokens& end_tokens() const { return end_tokens_; }
  [[nodiscard]] const char* chat_template() const;  // Null if there is none.

 private:
  [[nodiscard]] Result<Tokens> EncodeWhole(std::string_view text, bool control_tokens) const;

  std::shared_ptr<const llama_model> model_;
  const llama_vocab* vocabulary_ = nullptr;
  Tokens end_tokens_;
};

}  // namespace portent

#include "generate/tokenizer.h"

#include "decoder/llama/model.h"

namespace portent {
namespace {

// libllama finds most vocabularies' words with std::regex, which takes stack for each character of a match. So a
// stretch of one word and the space before it is cut when it gets this long. Returns how much of `text` is safe.
size_t SafeLength(std::string_view text) {
  constexpr size_t kLongestStretch = 8192;
  constexpr size_t kLongestControlToken = 128;
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  size_t start = 0;
  for (size_t at = 1; at < text.size(); ++at) {
    if (is_space(text[at]) && !is_space(text[at - 1])) start = at;
    if (at - start < kLongestStretch || (text[at] & 0xC0) == 0x80) continue;
    const size_t opening = text.substr(at - kLongestControlToken, kLongestControlToken).find_last_of("<[");
    return opening == std::string_view::npos ? at : at - kLongestControlToken + opening;
  }
  return text.size();
}

}  // namespace

Result<Tokenizer> Tokenizer::Load(const std::filesystem::path& file) {
  Tokenizer tokenizer;
  tokenizer.model_ = PORTENT_TRY(LoadLlamaModel(file, ModelParts::kVocabulary));
  tokenizer.vocabulary_ = llama_model_get_vocab(tokenizer.model_.get());
  if (llama_vocab_type(tokenizer.vocabulary_) == LLAMA_VOCAB_TYPE_NONE) {
    return Fail(Code::kInvalid, "it has no tokenizer");
  }
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    if (llama_vocab_is_eog(tokenizer.vocabulary_, token)) tokenizer.end_tokens_.push_back(token);
  }
  return tokenizer;
}

Result<Tokens> Tokenizer::Encode(std::string_view text, bool control_tokens) const {
  if (llama_vocab_type(vocabulary_) != LLAMA_VOCAB_TYPE_BPE) return EncodeWhole(text, control_tokens);
  Tokens tokens;
  while (!text.empty()) {
    const size_t length = SafeLength(text);
    tokens.append_range(PORTENT_TRY(EncodeWhole(text.substr(0, length), control_tokens)));
    text.remove_prefix(length);
  }
  return tokens;
}

Result<Tokens> Tokenizer::EncodeWhole(std::string_view text, bool control_tokens) const {
  Tokens tokens(text.size() + 8);
  const auto encode = [&] {
    return llama_tokenize(vocabulary_, text.data(), static_cast<int32_t>(text.size()), tokens.data(),
                          static_cast<int32_t>(tokens.size()), /*add_special=*/false, control_tokens);
  };
  try {
    const int32_t count = text.empty() ? 0 : encode();
    tokens.resize(std::abs(count));
    if (count < 0) encode();
  } catch (const std::exception& error) {
    return Fail(Code::kRejected, "the model's tokenizer cannot read this text: {}", error.what());
  }
  return tokens;
}

std::string Tokenizer::Piece(Token token) const {
  std::string piece(15, '\0');
  const auto spell = [&] {
    return llama_token_to_piece(vocabulary_, token, piece.data(), static_cast<int32_t>(piece.size()), 0,
                                /*special=*/false);
  };
  const int32_t size = spell();
  piece.resize(std::abs(size));
  if (size < 0) spell();
  return piece;
}

std::optional<std::string_view> Tokenizer::ControlSpelling(Token token) const {
  if (!llama_vocab_is_control(vocabulary_, token)) return std::nullopt;
  return llama_vocab_get_text(vocabulary_, token);
}

bool Tokenizer::SwallowsSpaceAfter(Token token) const {
  return (llama_vocab_get_attr(vocabulary_, token) & LLAMA_TOKEN_ATTR_RSTRIP) != 0;
}

size_t Tokenizer::size() const { return llama_vocab_n_tokens(vocabulary_); }

std::optional<Token> Tokenizer::start_token() const {
  const Token start = llama_vocab_bos(vocabulary_);
  return llama_vocab_get_add_bos(vocabulary_) && start != LLAMA_TOKEN_NULL ? std::optional(start) : std::nullopt;
}

const char* Tokenizer::chat_template() const { return llama_model_chat_template(model_.get(), nullptr); }

}  // namespace portent

#include "generate/tokenizer.h"

#include <set>

#include "decoder/llama/model.h"

namespace portent {
namespace {

constexpr size_t kLongestPart = 8192;

// libllama finds most vocabularies' words with std::regex, which takes stack for each character of a match. So a
// stretch of one word and the space before it is cut when it gets too long. Returns how much of `text` is safe.
size_t BeforeLongWord(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  size_t start = 0;
  for (size_t at = 1; at < text.size(); ++at) {
    if (is_space(text[at]) && !is_space(text[at - 1])) start = at;
    if (at - start >= kLongestPart && (text[at] & 0xC0) != 0x80) return at;
  }
  return text.size();
}

// Of the tokens that libllama splits a text at, those that leave what comes before them alone.
std::set<std::string_view> SplittingSpellings(const llama_vocab* vocabulary, bool control_tokens) {
  const int kinds = LLAMA_TOKEN_ATTR_USER_DEFINED | (control_tokens ? LLAMA_TOKEN_ATTR_CONTROL : 0);
  std::set<std::string_view> spellings = {""};
  for (Token token = 0; token < llama_vocab_n_tokens(vocabulary); ++token) {
    const int traits = llama_vocab_get_attr(vocabulary, token);
    if ((traits & kinds) != 0 && (traits & LLAMA_TOKEN_ATTR_LSTRIP) == 0) {
      spellings.insert(llama_vocab_get_text(vocabulary, token));
    }
  }
  return spellings;
}

// Its search for those takes time with the square of their number, and a cut just before one changes nothing.
size_t BeforeLateSplit(std::string_view text, const std::set<std::string_view>& spellings) {
  for (size_t at = kLongestPart / 2; (at = text.find_first_of("<[", at)) != std::string_view::npos; ++at) {
    const std::string_view nearest = *std::prev(spellings.upper_bound(text.substr(at)));
    if (!nearest.empty() && text.substr(at).starts_with(nearest)) return at;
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
  if (text.size() <= kLongestPart) return EncodeWhole(text, control_tokens);
  const std::set<std::string_view> spellings = SplittingSpellings(vocabulary_, control_tokens);
  const bool finds_words = llama_vocab_type(vocabulary_) == LLAMA_VOCAB_TYPE_BPE;
  Tokens tokens;
  for (std::string_view part; !text.empty();) {
    if (part.empty()) part = text.substr(0, BeforeLateSplit(text, spellings));
    const size_t length = finds_words ? BeforeLongWord(part) : part.size();
    tokens.append_range(PORTENT_TRY(EncodeWhole(part.substr(0, length), control_tokens)));
    part.remove_prefix(length);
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

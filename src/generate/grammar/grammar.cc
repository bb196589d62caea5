#include "generate/grammar/grammar.h"

#include <simdutf.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <ctime>

#include "base/text.h"
#include "decoder/llama/library.h"
#include "generate/grammar/gbnf_check.h"

namespace portent {
namespace {

double ThreadSeconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// libllama keeps every reading of the text so far, and an ambiguous grammar can double them with each character.
// This runs between steps of the loop, so such a response is ended before it holds up the others for long.
template <class Work>
Result<void> Guarded(double most_seconds, Work work) {
  const double start = ThreadSeconds();
  try {
    work();
  } catch (const std::exception& error) {
    return Fail(Code::kRejected, "the grammar cannot go on: {}", error.what());
  }
  if (ThreadSeconds() - start < most_seconds) return {};
  return Fail(Code::kRejected,
              "the grammar has too many readings of this response; make its alternatives start differently");
}

size_t WholeCharacters(std::string_view text) { return simdutf::trim_partial_utf8(text.data(), text.size()); }

// Whether this is UTF-8, perhaps with its last character unfinished. libllama also takes overlong forms and surrogates.
bool MayBecomeUtf8(const std::string& text) {
  const size_t whole = WholeCharacters(text);
  if (whole == text.size()) return IsUtf8(text);
  const size_t missing = whole + std::countl_one(static_cast<uint8_t>(text[whole])) - text.size();
  return IsUtf8(text + std::string(missing, '\x80')) || IsUtf8(text + std::string(missing, '\xBF'));
}

}  // namespace

Result<Grammar> Grammar::Compile(const std::string& gbnf, const Tokenizer& tokenizer) {
  PORTENT_TRY(CheckGbnf(gbnf));
  const LlamaErrors errors;
  llama_sampler_ptr sampler(llama_sampler_init_grammar(tokenizer.vocabulary(), gbnf.c_str(), "root"));
  if (!sampler) return Fail(Code::kRejected, "libllama cannot use the grammar: {}", errors.Cause());
  return Grammar(std::move(sampler), tokenizer);
}

Result<void> Grammar::Mask(std::span<llama_token_data> candidates) {
  llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
  PORTENT_TRY(Guarded(/*most_seconds=*/2, [&] { llama_sampler_apply(sampler_.get(), &array); }));
  for (llama_token_data& candidate : candidates) {
    if (candidate.logit == -INFINITY || std::ranges::contains(tokenizer_->end_tokens(), candidate.id)) continue;
    // libllama matches a control token by its spelling, which never reaches the response, and stops at a zero byte.
    const std::string piece = tokenizer_->Piece(candidate.id);
    if (piece.empty() || piece.contains('\0') || !MayBecomeUtf8(partial_character_ + piece)) {
      candidate.logit = -INFINITY;
    }
  }
  return {};
}

Result<void> Grammar::Accept(Token token) {
  partial_character_ += tokenizer_->Piece(token);
  partial_character_.erase(0, WholeCharacters(partial_character_));
  return Guarded(/*most_seconds=*/0.05, [&] { llama_sampler_accept(sampler_.get(), token); });
}

}  // namespace portent

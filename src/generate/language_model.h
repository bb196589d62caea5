#pragma once

#include <atomic>

#include "base/limits.h"
#include "base/workers.h"
#include "generate/batch_loop.h"
#include "generate/tokenizer.h"

namespace portent {

// What all the sessions of one GGUF model share. It must outlive them, and every call on them.
class LanguageModel {
 public:
  static Result<std::unique_ptr<LanguageModel>> Load(const std::filesystem::path& file, size_t threads,
                                                     const Limits& limits);

  LanguageModel(Tokenizer tokenizer, std::unique_ptr<Decoder> decoder, const Limits& limits)
      : tokenizer_(std::move(tokenizer)), max_calls_(limits.max_queued), loop_(std::move(decoder)) {}

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] const DecoderInfo& info() const { return loop_.info(); }

 private:
  friend class Session;

  const Tokenizer tokenizer_;
  const size_t max_calls_;
  std::atomic<size_t> calls_ = 0;  // Accepted and not yet finished.
  BatchLoop loop_;
  // Tokenizing stays off the loop's thread, and a long text doesn't hold up the short ones.
  Workers short_texts_{1};
  Workers long_texts_{1};
};

}  // namespace portent

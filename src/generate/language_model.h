#pragma once

#include <atomic>

#include "base/admission.h"
#include "base/limits.h"
#include "base/workers.h"
#include "generate/batch_loop.h"
#include "generate/safety.h"
#include "generate/tokenizer.h"

namespace portent {

// What all the sessions of one GGUF model share. It must outlive every call on them.
class LanguageModel {
 public:
  struct Options {
    DecoderOptions decoder;
    Limits limits;
    std::shared_ptr<SafetyClassifier> safety;
  };

  static Result<std::unique_ptr<LanguageModel>> Load(const std::filesystem::path& file, Options options);

  LanguageModel(std::filesystem::path file, Tokenizer tokenizer, std::unique_ptr<Decoder> decoder, Options options)
      : file_(std::move(file)),
        tokenizer_(std::move(tokenizer)),
        threads_(options.decoder.threads),
        limits_(options.limits),
        safety_(std::move(options.safety)),
        loop_(std::move(decoder)) {}

  // The threads hand work to each other, so all must have stopped before anything is freed.
  ~LanguageModel() {
    for (Workers* workers : {&short_texts_, &long_texts_, &scoring_}) workers->Join();
    loop_.Join();
  }

  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] const DecoderInfo& info() const { return loop_.info(); }
  [[nodiscard]] size_t threads() const { return threads_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] SafetyClassifier* safety() const { return safety_.get(); }  // Null if there is none.
  [[nodiscard]] std::vector<std::string> SafetyCategories() const {
    return safety_ ? safety_->categories() : std::vector<std::string>();
  }

  [[nodiscard]] size_t calls_under_way() const { return admission_.count(); }
  [[nodiscard]] size_t calls_ever() const { return calls_ever_; }

 private:
  friend class ModelSession;

  const std::filesystem::path file_;
  const Tokenizer tokenizer_;
  const size_t threads_;
  const Limits limits_;
  const std::shared_ptr<SafetyClassifier> safety_;
  Admission admission_{limits_.max_queued, /*fewest=*/8};  // Enough to fill a step.
  std::atomic<size_t> calls_ever_ = 0;
  BatchLoop loop_;
  // Tokenizing and scoring stay off the loop's thread, and a long text doesn't hold up the short ones.
  Workers short_texts_{1};
  Workers long_texts_{1};
  Workers scoring_{1};
};

}  // namespace portent

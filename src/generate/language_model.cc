#include "generate/language_model.h"

#include "decoder/load.h"

namespace portent {

Result<std::unique_ptr<LanguageModel>> LanguageModel::Load(const std::filesystem::path& file, size_t threads,
                                                           const Limits& limits) {
  auto decoder = PORTENT_TRY(LoadDecoder(file, {.threads = threads, .kv_cache_bytes = limits.kv_cache_bytes}));
  Tokenizer tokenizer = PORTENT_TRY(Tokenizer::Load(file));
  if (tokenizer.size() != decoder->info().vocabulary_size) {
    return Fail(Code::kInvalid, "its tokenizer has {} tokens, but its weights have {}", tokenizer.size(),
                decoder->info().vocabulary_size);
  }
  return std::make_unique<LanguageModel>(std::move(tokenizer), std::move(decoder), limits);
}

}  // namespace portent

#include "generate/language_model.h"

#include "decoder/load.h"

namespace portent {

Result<std::unique_ptr<LanguageModel>> LanguageModel::Load(const std::filesystem::path& file, Options options) {
  auto decoder = PORTENT_TRY(LoadDecoder(file, options.decoder));
  Tokenizer tokenizer = PORTENT_TRY(Tokenizer::Load(file));
  if (tokenizer.size() != decoder->info().vocabulary_size) {
    return Fail(Code::kInvalid, "its tokenizer has {} tokens, but its weights have {}", tokenizer.size(),
                decoder->info().vocabulary_size);
  }
  return std::make_unique<LanguageModel>(file, std::move(tokenizer), std::move(decoder), std::move(options));
}

}  // namespace portent

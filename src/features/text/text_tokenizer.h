#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/error.h"

namespace portent {

// A Hugging Face tokenizer.json: WordPiece, byte-level BPE or Unigram. Its ids are those of the `tokenizers` library,
// except that the file's own truncation and padding are left to the caller. Any thread may use it.
class TextTokenizer {
 public:
  using Ids = std::vector<int32_t>;

  // A model's input, with the special tokens around the text.
  struct Framed {
    Ids ids;
    Ids type_ids;
  };

  // A part of the file that isn't supported is refused by name, with kUnsupported.
  static Result<TextTokenizer> Load(const std::filesystem::path& file, bool lowercases = false);

  // An error's message continues a sentence about the text.
  [[nodiscard]] Result<Ids> Encode(std::string_view text) const;
  [[nodiscard]] Framed Frame(std::span<const int32_t> text) const;
  [[nodiscard]] Framed FramePair(std::span<const int32_t> first, std::span<const int32_t> second) const;

 private:
  struct Stages;
  std::shared_ptr<const Stages> stages_;
};

}  // namespace portent

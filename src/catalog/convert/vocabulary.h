#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "catalog/convert/text_splitting.h"

namespace portent {

// A tokenizer in the form that GGUF stores.
struct Vocabulary {
  TextSplitting splitting;
  std::vector<std::string> tokens;  // By id, with one for every row of the embeddings.
  std::vector<int32_t> types;       // By id: a llama_token_type.
  std::vector<float> scores;        // By id, for SentencePiece: the higher, the sooner it is merged.
  std::vector<std::string> merges;  // For byte-level BPE: "left right", soonest first.

  std::optional<uint32_t> begin;
  std::optional<uint32_t> unknown;
  std::optional<uint32_t> padding;
  std::vector<uint32_t> ends;  // One to three tokens that end generation; the first is the end of a sequence.
  bool add_begin = false;
  bool add_end = false;
  std::string chat_template;  // May be empty.
};

// Reads tokenizer.json and the files beside it, for a model with `size` embeddings.
// Refuses, by name, what libllama would tokenize differently.
Result<Vocabulary> ReadVocabulary(const std::filesystem::path& folder, uint32_t size);

}  // namespace portent

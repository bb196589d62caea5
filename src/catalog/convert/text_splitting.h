#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// How a tokenizer prepares text for merging, in libllama's terms.
struct TextSplitting {
  bool sentencepiece = false;  // Characters with byte fallback, rather than byte-level BPE.
  std::string pre_tokenizer;   // libllama's name for the splitting rules.
  bool space_prefix = false;
  bool prefix_by_normalizer = false;  // Then added tokens marked "normalized" get the prefix too.
  std::vector<std::string> caveats;
};

// libllama has a fixed list of splitting rules. Finds the one that `tokenizer`, a tokenizer.json, spells out.
// Call inside ReadingJson.
Result<TextSplitting> RecognizeSplitting(const nlohmann::json& tokenizer);

}  // namespace portent

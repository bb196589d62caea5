#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json_file.h"

// The stages of a tokenizer.json, each read from its own member of the file. Reading throws if that is malformed.
namespace portent {

using Normalizer = std::function<std::string(std::string_view text)>;
Result<Normalizer> ReadNormalizer(const Json& normalizer);

// Cuts a text, which is not empty, into words, which are not either. `is_first` says that it starts the whole input.
using Words = std::vector<std::string>;
using PreTokenizer = std::function<void(std::string_view text, bool is_first, Words& words)>;
Result<PreTokenizer> ReadPreTokenizer(const Json& pre_tokenizer);

using TextIds = std::vector<int32_t>;
using Subwords = std::function<void(std::string_view word, TextIds& ids)>;
Result<Subwords> ReadSubwords(const Json& model);

inline std::unexpected<Error> RefuseSetting(std::string_view setting, const Json& value) {
  return Fail(Code::kUnsupported, "tokenizer.json: the {} {} is not supported", setting, Shown(value));
}

}  // namespace portent

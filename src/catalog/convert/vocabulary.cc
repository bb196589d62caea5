#include "catalog/convert/vocabulary.h"

#include <llama.h>
#include "catalog/convert/unsupported.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/json_file.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFile = "tokenizer.json";
constexpr size_t kMaxEnds = 3;  // GGUF has keys for the ends of a sequence, a turn and a message.

using Merge = std::pair<std::string, std::string>;

// Call the methods in the order they are declared, inside ReadingJson.
class VocabularyReader {
 public:
  VocabularyReader(TextSplitting splitting, uint32_t size)
      : out_{.splitting = std::move(splitting),
             .tokens = std::vector<std::string>(size),
             .types = std::vector<int32_t>(size, LLAMA_TOKEN_TYPE_UNUSED)} {}

  Result<void> ReadTokens(const Json& tokenizer, const Json& settings) {
    for (const auto& [text, id] : tokenizer.at("model").at("vocab").get_ref<const Json::object_t&>()) {
      PORTENT_TRY(Place(text, id, LLAMA_TOKEN_TYPE_NORMAL));
    }
    for (const Json& token : Member(tokenizer, "added_tokens")) PORTENT_TRY(PlaceAdded(token, token.at("id")));
    for (const auto& [id, token] : Member(settings, "added_tokens_decoder").items()) {
      const Json number = PORTENT_TRY(ParseJson(id, "an id in added_tokens_decoder"));
      PORTENT_TRY(PlaceAdded(token, number));
    }
    return {};
  }

  Result<void> ReadNamedTokens(const Json& settings) {
    out_.begin = PORTENT_TRY(Named(settings, "bos_token"));
    out_.unknown = PORTENT_TRY(Named(settings, "unk_token"));
    out_.padding = PORTENT_TRY(Named(settings, "pad_token"));
    if (const auto end = PORTENT_TRY(Named(settings, "eos_token"))) out_.ends.push_back(*end);
    return {};
  }

  // Finds the tokens that are put around every text.
  Result<void> ReadPostProcessor(const Json& processor) {
    if (processor.is_null() || processor.at("type") == "ByteLevel") return {};
    if (processor.at("type") == "Sequence") {
      for (const Json& step : processor.at("processors")) PORTENT_TRY(ReadPostProcessor(step));
      return {};
    }
    if (processor.at("type") != "TemplateProcessing") return Unsupported(kFile, "post_processor", processor);
    int texts = 0;
    for (const Json& piece : processor.at("single")) {
      if (piece.contains("Sequence")) {
        ++texts;
        continue;
      }
      const Json& ids =
          processor.at("special_tokens").at(piece.at("SpecialToken").at("id").get<std::string>()).at("ids");
      bool& added = texts == 0 ? out_.add_begin : out_.add_end;
      if (std::exchange(added, true) || ids.size() != 1) return Unsupported(kFile, "post_processor", processor);
      const uint32_t id = PORTENT_TRY(Id(ids.at(0), "post_processor"));
      if (texts == 0) {
        out_.begin = id;
      } else {
        std::erase(out_.ends, id);
        out_.ends.insert(out_.ends.begin(), id);
      }
    }
    if (texts != 1) return Unsupported(kFile, "post_processor", processor);
    return {};
  }

  // `generation` is generation_config.json, or config.json when that names no end.
  Result<void> ReadEnds(const Json& generation) {
    for (const Json& end : Member(generation, "eos_token_id")) {  // Iterating over a lone number yields it.
      const uint32_t id = PORTENT_TRY(Id(end, "eos_token_id"));
      if (!std::ranges::contains(out_.ends, id)) out_.ends.push_back(id);
    }
    if (out_.ends.empty() || out_.ends.size() > kMaxEnds) {
      return Unsupported("generation_config.json", "eos_token_id", out_.ends);
    }
    return {};
  }

  Result<void> ReadMerges(const Json& listed) {
    std::vector<Merge> merges;
    for (const Json& entry : listed) {
      const Merge merge = entry.is_string() ? SplitAtSpace(entry) : entry.get<Merge>();
      const std::string joined = merge.first + merge.second;
      if (merge.first.empty() || merge.second.empty() || !ids_.contains(joined) || joined.contains(' ')) {
        return Unsupported(kFile, "one of the merges", entry);
      }
      merges.push_back(merge);
    }
    if (out_.splitting.sentencepiece) return MarkBytes().and_then([&] { return ScoreTokens(merges); });
    for (const auto& [left, right] : merges) out_.merges.push_back(fmt::format("{} {}", left, right));
    return {};
  }

  // Embeddings are often padded past the last token, and libllama wants a distinct text for every row.
  Vocabulary Finish() && {
    for (size_t id = 0; id < out_.tokens.size(); ++id) {
      std::string& text = out_.tokens[id];
      if (text.contains('\0')) {
        out_.splitting.caveats.push_back(fmt::format("token {} is left unused: libllama cannot hold its NUL", id));
      } else if (!text.empty()) {
        continue;
      }
      text = fmt::format("[unused {}]", id);
      while (ids_.contains(text)) text += '_';
      out_.types[id] = LLAMA_TOKEN_TYPE_UNUSED;
    }
    return std::move(out_);
  }

 private:
  static Merge SplitAtSpace(const std::string& text) {
    const size_t space = text.find(' ');
    return {text.substr(0, space), space == std::string::npos ? "" : text.substr(space + 1)};
  }

  [[nodiscard]] Result<uint32_t> Id(const Json& id, std::string_view owner) const {
    if (id.is_number_unsigned() && id < out_.tokens.size()) return id.get<uint32_t>();
    return Fail(Code::kRejected, "the tokenizer does not fit the model: {:?} has the id {}, but vocab_size is {}",
                owner, Shown(id), out_.tokens.size());
  }

  Result<void> Place(const std::string& text, const Json& listed_id, llama_token_type type) {
    const uint32_t id = PORTENT_TRY(Id(listed_id, text));
    const bool id_taken = !out_.tokens[id].empty() && out_.tokens[id] != text;
    if (text.empty() || id_taken || ids_.emplace(text, id).first->second != id) {
      return Fail(Code::kRejected, "{}: token {}, {:?}, is empty or shares its id or text with another", kFile, id,
                  text);
    }
    out_.tokens[id] = text;
    out_.types[id] = type;
    return {};
  }

  Result<void> PlaceAdded(const Json& token, const Json& id) {
    const std::string text = token.at("content");
    const bool special = Member(token, "special") == true;
    for (const char* option : {"lstrip", "rstrip", "single_word"}) {
      if (Member(token, option) == true) return Unsupported(kFile, fmt::format("{} of {:?}", option, text), true);
    }
    // Such a token would match only after a space, where libllama matches it anywhere.
    if (out_.splitting.prefix_by_normalizer && Member(token, "normalized") == true) {
      return Unsupported(kFile, fmt::format("normalized of {:?}", text), true);
    }
    return Place(text, id, special ? LLAMA_TOKEN_TYPE_CONTROL : LLAMA_TOKEN_TYPE_USER_DEFINED);
  }

  // Naming a token in the settings also makes it a control token.
  Result<std::optional<uint32_t>> Named(const Json& settings, std::string_view key) {
    const Json& token = Member(settings, key);
    if (token.is_null()) return std::nullopt;
    const auto found = ids_.find((token.is_object() ? token.at("content") : token).get<std::string>());
    if (found == ids_.end()) {
      return Fail(Code::kRejected, "tokenizer_config.json: {} is {}, which {} lacks", key, Shown(token), kFile);
    }
    out_.types[found->second] = LLAMA_TOKEN_TYPE_CONTROL;
    return found->second;
  }

  Result<void> MarkBytes() {
    for (int byte = 0; byte < 256; ++byte) {
      const std::string text = fmt::format("<0x{:02X}>", byte);
      const auto found = ids_.find(text);
      if (found == ids_.end()) return Fail(Code::kRejected, "{}: byte_fallback needs the token {}", kFile, text);
      out_.types[found->second] = LLAMA_TOKEN_TYPE_BYTE;
    }
    return {};
  }

  [[nodiscard]] bool IsNormal(const std::string& text) const {
    const auto found = ids_.find(text);
    return found != ids_.end() && out_.types[found->second] == LLAMA_TOKEN_TYPE_NORMAL;
  }

  // SentencePiece has no list of merges: it joins any two neighbours that spell a token, best score first.
  // Scores can stand in for the list only if every such pair is on it.
  Result<void> ScoreTokens(const std::vector<Merge>& merges) {
    out_.scores.assign(out_.tokens.size(), 0);
    for (size_t rank = merges.size(); rank-- > 0;) {
      out_.scores[ids_.at(merges[rank].first + merges[rank].second)] = -static_cast<float>(rank + 1);
    }
    const std::set<Merge> listed(merges.begin(), merges.end());
    for (const std::string& text : out_.tokens) {
      if (!IsNormal(text)) continue;
      for (size_t cut = 1; cut < text.size(); ++cut) {
        const Merge pair{text.substr(0, cut), text.substr(cut)};
        if (IsNormal(pair.first) && IsNormal(pair.second) && !listed.contains(pair)) {
          return Unsupported(kFile, "a pair that spells a token but is not among the merges",
                             Json::array({pair.first, pair.second}));
        }
      }
    }
    return {};
  }

  Vocabulary out_;
  std::unordered_map<std::string, uint32_t> ids_;
};

Result<std::string> ReadChatTemplate(const fs::path& folder, const Json& settings) {
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file)) return ReadTextFile(file);
  const Json& templates = Member(settings, "chat_template");
  if (templates.is_string()) return templates.get<std::string>();
  for (const Json& entry : templates) {
    if (entry.at("name") == "default") return entry.at("template").get<std::string>();
  }
  return "";
}

}  // namespace

Result<Vocabulary> ReadVocabulary(const fs::path& folder, uint32_t size) {
  const Json tokenizer = PORTENT_TRY(ReadJsonObject(folder / kFile));
  if (tokenizer.empty()) {
    return Fail(Code::kRejected, "converting needs a {}; pull a repository that has one, or has the model as GGUF",
                kFile);
  }
  Json settings = PORTENT_TRY(ReadJsonObject(folder / "tokenizer_config.json"));
  // transformers consults this older file only for tokenizers saved before added_tokens_decoder existed.
  if (!settings.contains("added_tokens_decoder")) {
    settings.update(PORTENT_TRY(ReadJsonObject(folder / "special_tokens_map.json")));
  }
  Json generation = PORTENT_TRY(ReadJsonObject(folder / "generation_config.json"));
  if (Member(generation, "eos_token_id").is_null()) generation = PORTENT_TRY(ReadJsonObject(folder / "config.json"));

  return ReadingJson("tokenizer.json or tokenizer_config.json", [&]() -> Result<Vocabulary> {
    VocabularyReader reader(PORTENT_TRY(RecognizeSplitting(tokenizer)), size);
    PORTENT_TRY(reader.ReadTokens(tokenizer, settings));
    PORTENT_TRY(reader.ReadNamedTokens(settings));
    PORTENT_TRY(reader.ReadPostProcessor(Member(tokenizer, "post_processor")));
    PORTENT_TRY(reader.ReadEnds(generation));
    PORTENT_TRY(reader.ReadMerges(tokenizer.at("model").at("merges")));
    Vocabulary vocabulary = std::move(reader).Finish();
    vocabulary.chat_template = PORTENT_TRY(ReadChatTemplate(folder, settings));
    return vocabulary;
  });
}

}  // namespace portent

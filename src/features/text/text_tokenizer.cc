#include "features/text/text_tokenizer.h"

#include <fmt/ranges.h>

#include <map>
#include <ranges>

#include "base/text.h"
#include "features/text/pattern.h"
#include "features/text/stages.h"
#include "features/text/unicode.h"

namespace portent {
namespace {

// Tokens that are picked out of the text whole, before the rest is cut into words.
class AddedTokens {
 public:
  void Add(const std::string& spelling, const Json& token) {
    if (!spelling.empty()) tokens_[spelling] = {token.at("id"), token.at("lstrip") == true, token.at("rstrip") == true};
  }

  void Compile() {
    // In this order, a token comes before any that it starts with.
    const auto escaped = tokens_ | std::views::keys | std::views::reverse | std::views::transform(Pattern::Escape);
    pattern_ = Pattern(fmt::format("{}", fmt::join(escaped, "|")));
  }

  // Appends each token's id, and hands the text between them to `encode`.
  template <class Encode>
  void Split(std::string_view text, TextIds& ids, Encode encode) const {
    std::string_view gap;
    bool after_rstrip = false;
    const auto flush = [&](bool before_lstrip) {
      if (after_rstrip || before_lstrip) gap = TrimSpace(gap, after_rstrip, before_lstrip);
      if (!gap.empty()) encode(std::exchange(gap, {}));
    };
    pattern_.Split(text, [&](std::string_view part, bool is_match) {
      if (!is_match) {
        gap = part;
        return;
      }
      const Token& token = tokens_.find(part)->second;
      flush(token.lstrip);
      ids.push_back(token.id);
      after_rstrip = token.rstrip;
    });
    flush(false);
  }

 private:
  struct Token {
    int32_t id;
    bool lstrip, rstrip;  // Whether it swallows the space on that side.
  };
  std::map<std::string, Token, std::less<>> tokens_;
  Pattern pattern_{""};
};

// One place in a model's input: a special token, or one of the texts if it has no id.
struct Slot {
  std::optional<int32_t> id;
  int32_t type_id = 0;
  bool is_second = false;
};
using Slots = std::vector<Slot>;

Result<Slots> ReadTemplate(const Json& processor, const char* which) {
  Slots frame;
  for (const Json& piece : processor.at(which)) {
    if (piece.contains("Sequence")) {
      const Slot text{std::nullopt, piece["Sequence"].at("type_id"), piece["Sequence"].at("id") == "B"};
      // Truncating counts on each token of a text taking one place.
      if (std::ranges::any_of(frame, [&](const Slot& slot) { return !slot.id && slot.is_second == text.is_second; })) {
        return RefuseSetting("template", processor.at(which));
      }
      frame.push_back(text);
      continue;
    }
    const Json& fields = piece.at("SpecialToken");
    for (const Json& id : processor.at("special_tokens").at(fields.at("id").get<std::string>()).at("ids")) {
      frame.push_back({id.get<int32_t>(), fields.at("type_id")});
    }
  }
  return frame;
}

Result<Slots> ReadFrame(const Json& processor, bool for_pair) {
  const Json& type = Member(processor, "type");
  if (type == "TemplateProcessing") return ReadTemplate(processor, for_pair ? "pair" : "single");
  if (type == "Sequence") {
    std::vector<Json> steps = processor.at("processors");
    std::erase_if(steps, [](const Json& step) { return step.at("type") == "ByteLevel"; });
    if (steps.size() > 1) return RefuseSetting("second post_processor", steps[1].at("type"));
    return ReadFrame(steps.empty() ? Json() : steps[0], for_pair);
  }
  if (processor.is_null() || type == "ByteLevel") return for_pair ? Slots{{}, {std::nullopt, 1, true}} : Slots(1);
  if (type != "BertProcessing" && type != "RobertaProcessing") return RefuseSetting("post_processor", type);
  const int32_t end = processor.at("sep").at(1);
  Slots frame = {{processor.at("cls").at(1).get<int32_t>()}, {}, {end}};
  if (for_pair) {
    frame.append_range(type == "BertProcessing" ? Slots{{std::nullopt, 1, true}, {end, 1}}
                                                : Slots{{end}, {std::nullopt, 0, true}, {end}});
  }
  return frame;
}

TextTokenizer::Framed Fill(const Slots& frame, std::span<const int32_t> first, std::span<const int32_t> second) {
  TextTokenizer::Framed framed;
  for (const Slot& slot : frame) {
    framed.ids.append_range(slot.id ? std::span(&*slot.id, 1) : slot.is_second ? second : first);
    framed.type_ids.resize(framed.ids.size(), slot.type_id);
  }
  return framed;
}

}  // namespace

struct TextTokenizer::Stages {
  Normalizer normalize;
  PreTokenizer cut;
  Subwords subwords;
  Slots frame, pair_frame;
  AddedTokens before_normalizing{}, after_normalizing{};
};

Result<TextTokenizer> TextTokenizer::Load(const std::filesystem::path& file, bool lowercases) try {
  const std::string text = PORTENT_TRY(ReadTextFile(file));
  const Json json = PORTENT_TRY(ParseJson(text, "tokenizer.json"));
  auto stages = std::make_shared<Stages>();
  Json normalizer = Member(json, "normalizer");
  if (lowercases) normalizer = {{"type", "Sequence"}, {"normalizers", {{{"type", "Lowercase"}}, normalizer}}};
  stages->normalize = PORTENT_TRY(ReadNormalizer(normalizer));
  stages->cut = PORTENT_TRY(ReadPreTokenizer(Member(json, "pre_tokenizer")));
  stages->subwords = PORTENT_TRY(ReadSubwords(json.at("model")));
  stages->frame = PORTENT_TRY(ReadFrame(Member(json, "post_processor"), /*for_pair=*/false));
  stages->pair_frame = PORTENT_TRY(ReadFrame(Member(json, "post_processor"), /*for_pair=*/true));
  for (const Json& token : Member(json, "added_tokens")) {
    const std::string content = token.at("content");
    if (token.at("single_word") == true) return RefuseSetting("single_word token", content);
    if (token.at("normalized") == true) {
      stages->after_normalizing.Add(stages->normalize(content), token);
    } else {
      stages->before_normalizing.Add(content, token);
    }
  }
  stages->before_normalizing.Compile();
  stages->after_normalizing.Compile();
  TextTokenizer tokenizer;
  tokenizer.stages_ = std::move(stages);
  return tokenizer;
} catch (const std::exception& error) {
  return Fail(Code::kRejected, "tokenizer.json is malformed: {:?}", std::string_view(error.what()));
}

Result<TextTokenizer::Ids> TextTokenizer::Encode(std::string_view text) const try {
  if (!IsUtf8(text)) return Fail(Code::kRejected, "is not UTF-8");
  Ids ids;
  stages_->before_normalizing.Split(text, ids, [&](std::string_view raw) {
    const std::string normalized = stages_->normalize(raw);
    stages_->after_normalizing.Split(normalized, ids, [&](std::string_view part) {
      Words words;
      stages_->cut(part, raw.data() == text.data() && part.data() == normalized.data(), words);
      for (const std::string& word : words) stages_->subwords(word, ids);
    });
  });
  return ids;
} catch (const std::exception& error) {
  return Fail(Code::kRejected, "cannot be tokenized: {}", error.what());
}

TextTokenizer::Framed TextTokenizer::Frame(std::span<const int32_t> text) const {
  return Fill(stages_->frame, text, {});
}

TextTokenizer::Framed TextTokenizer::FramePair(std::span<const int32_t> first, std::span<const int32_t> second) const {
  return Fill(stages_->pair_frame, first, second);
}

}  // namespace portent

#include <array>

#include "features/text/pattern.h"
#include "features/text/stages.h"
#include "features/text/unicode.h"

namespace portent {
namespace {

enum class Keep { kMatches, kGaps, kBoth };

PreTokenizer SplitBy(Pattern pattern, Keep keep) {
  return [pattern = std::move(pattern), keep](std::string_view text, bool /*is_first*/, Words& words) {
    pattern.Split(text, [&](std::string_view part, bool is_match) {
      if (keep != (is_match ? Keep::kGaps : Keep::kMatches)) words.emplace_back(part);
    });
  };
}

void KeepWhole(std::string_view text, bool /*is_first*/, Words& words) { words.emplace_back(text); }

PreTokenizer Then(PreTokenizer first, PreTokenizer second) {
  return [first = std::move(first), second = std::move(second)](std::string_view text, bool is_first, Words& words) {
    Words parts;
    first(text, is_first, parts);
    // A word is at the start only if nothing was removed before it.
    is_first = is_first && !parts.empty() && text.starts_with(parts[0]);
    for (const std::string& part : parts) second(part, std::exchange(is_first, false), words);
  };
}

PreTokenizer SplitAtSpace() { return SplitBy(Pattern(R"(\p{White_Space}+)"), Keep::kGaps); }
PreTokenizer IsolatePunctuation() { return SplitBy(Pattern(R"([\p{P}!-/:-@\[-`{-~])"), Keep::kBoth); }

// Printable bytes of Latin-1 stand for themselves, and the others for the code points from 256 on.
void SpellBytes(std::string_view text, bool /*is_first*/, Words& words) {
  static const auto alphabet = [] {
    std::array<std::string, 256> letters;
    for (int32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = SpellCharacter(printable ? byte : spare++);
    }
    return letters;
  }();
  std::string& word = words.emplace_back();
  for (const uint8_t byte : text) word += alphabet[byte];
}

PreTokenizer ByteLevel(const Json& settings) {
  const bool adds_space = settings.at("add_prefix_space") == true;
  PreTokenizer steps = [adds_space](std::string_view text, bool /*is_first*/, Words& words) {
    words.push_back(std::string(adds_space && !text.starts_with(' ') ? " " : "").append(text));
  };
  if (Member(settings, "use_regex") != false) {
    const Pattern gpt2(R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
                       R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)");
    steps = Then(steps, SplitBy(gpt2, Keep::kBoth));
  }
  return Then(steps, SpellBytes);
}

PreTokenizer Metaspace(const Json& settings) {
  const std::string mark = settings.at("replacement");
  const std::string scheme =
      Member(settings, "add_prefix_space") == false ? "never" : settings.value("prepend_scheme", "always");
  PreTokenizer mark_spaces = [mark, scheme, space = Pattern(" ")](std::string_view text, bool is_first, Words& words) {
    std::string marked = space.Replace(text, mark);
    if (!marked.starts_with(mark) && (scheme == "always" || (scheme == "first" && is_first))) marked.insert(0, mark);
    words.push_back(std::move(marked));
  };
  if (Member(settings, "split") == false) return mark_spaces;
  return Then(mark_spaces, SplitBy(Pattern(fmt::format("{0}[^{0}]*", Pattern::Escape(mark))), Keep::kBoth));
}

}  // namespace

Result<PreTokenizer> ReadPreTokenizer(const Json& pre_tokenizer) {
  if (pre_tokenizer.is_null()) return KeepWhole;
  const Json& type = pre_tokenizer.at("type");
  const Json& behavior = Member(pre_tokenizer, "behavior");
  if (type == "Sequence") {
    PreTokenizer steps = KeepWhole;
    for (const Json& step : pre_tokenizer.at("pretokenizers")) {
      steps = Then(std::move(steps), PORTENT_TRY(ReadPreTokenizer(step)));
    }
    return steps;
  }
  if (type == "BertPreTokenizer") return Then(SplitAtSpace(), IsolatePunctuation());
  if (type == "WhitespaceSplit") return SplitAtSpace();
  if (type == "ByteLevel") return ByteLevel(pre_tokenizer);
  if (type == "Metaspace") return Metaspace(pre_tokenizer);
  if (type == "Digits") {
    return SplitBy(Pattern(pre_tokenizer.at("individual_digits") == true ? R"(\p{N})" : R"(\p{N}+)"), Keep::kBoth);
  }
  if (type == "Whitespace") {
    constexpr std::string_view kLetters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";
    return SplitBy(Pattern(fmt::format(R"([{0}]+|[^{0}\p{{White_Space}}]+)", kLetters)), Keep::kMatches);
  }
  if (type != "Split" && type != "Punctuation") return RefuseSetting("pre_tokenizer", type);
  if (type == "Punctuation" && behavior == "Isolated") return IsolatePunctuation();
  if (type == "Split" && (behavior == "Isolated" || behavior == "Removed")) {
    const Keep unless_removed = pre_tokenizer.at("invert") == true ? Keep::kMatches : Keep::kGaps;
    return SplitBy(Pattern::FromJson(pre_tokenizer.at("pattern")),
                   behavior == "Isolated" ? Keep::kBoth : unless_removed);
  }
  return RefuseSetting("pre_tokenizer behavior", behavior);
}

}  // namespace portent

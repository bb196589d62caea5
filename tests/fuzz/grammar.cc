// What constrains a language model's answer: grammars, schemas and stop strings.
#include "generate/grammar/grammar.h"

#include <random>

#include "base/json_file.h"
#include "base/text.h"
#include "generate/grammar/json_schema.h"
#include "generate/text_stream.h"
#include "tests/fuzz/harness.h"

namespace portent::fuzz {
namespace {

// Empty if the grammar gave up.
std::optional<bool> Matches(Grammar grammar, std::string_view text, size_t step) {
  for (size_t at = 0; at < text.size(); at += step) {
    const Result<bool> allowed = grammar.Allows(text.substr(at, step));
    if (!allowed) return std::nullopt;
    if (!*allowed) return false;
    grammar.Accept(text.substr(at, step));
  }
  return grammar.may_end();
}

// The verdict can't depend on how the text is cut into tokens.
bool Follows(const GrammarRules& rules, std::string_view text) {
  constexpr size_t kLongest = 64;
  text = text.substr(0, kLongest);
  const Grammar grammar(rules);
  const std::optional<bool> by_bytes = Matches(grammar, text, 1);
  const std::optional<bool> by_tokens = Matches(grammar, text, 3);
  Require(!by_bytes || !by_tokens || by_bytes == by_tokens, text);
  Require(by_bytes != true || IsUtf8(text), text);
  return by_bytes == true;
}

// Empty if the sentence would be long.
std::optional<std::string> RandomSentence(const GrammarRules& rules, size_t seed) {
  constexpr int kMostSteps = 400;
  std::minstd_rand random(seed);
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  std::string sentence;
  std::vector<uint32_t> stack = {pick(rules.rules[GrammarRules::kRoot].alternatives)};
  for (int step = 0; step < kMostSteps && !stack.empty(); ++step) {
    const GrammarRules::Symbol symbol = rules.symbols[stack.back()++];
    if (symbol.kind == GrammarRules::Symbol::kEndOfRule) {
      stack.pop_back();
    } else if (symbol.kind == GrammarRules::Symbol::kRule) {
      stack.push_back(pick(rules.rules[symbol.index].alternatives));
    } else if (const auto [first, last] = pick(rules.classes[symbol.index]); first < 0x80) {
      sentence += static_cast<char>(first + random() % (std::min<char32_t>(last, 0x7F) - first + 1));
    } else {
      return std::nullopt;
    }
  }
  return stack.empty() ? std::optional(sentence) : std::nullopt;
}

bool Gbnf(std::string_view input) {
  const Result<GrammarRules> rules = ParseGbnf(TakePart(input));
  return Accepted(rules) && Follows(*rules, input);
}

// Whatever the grammar of a schema can say is JSON, and is matched by it.
bool Schema(std::string_view input) {
  const size_t seed = std::hash<std::string_view>()(input);
  const Result<std::string> gbnf = SchemaToGbnf(TakePart(input));
  if (!Accepted(gbnf)) return false;
  const Result<GrammarRules> rules = ParseGbnf(*gbnf);
  if (!Accepted(rules)) return false;
  if (const std::optional<std::string> sentence = RandomSentence(*rules, seed)) {
    Require(Json::accept(*sentence) && Matches(Grammar(*rules), *sentence, 3) != false, *sentence);
  }
  return Follows(*rules, input);
}

bool Stops(std::string_view input) {
  const size_t step = TakeChoice(input, 4) + 1;
  const std::string stop = ToValidUtf8(TakePart(input));
  if (stop.empty()) return false;
  TextStream stream({stop});
  std::string sent;
  for (size_t at = 0; at < input.size() && !stream.stopped(); at += step) {
    sent += stream.Add(input.substr(at, step));
    Require(IsUtf8(sent), sent);
  }
  if (!stream.stopped()) sent += stream.Flush();
  Require(IsUtf8(input) ? sent == input.substr(0, input.find(stop)) : IsUtf8(sent), sent);
  return true;
}

const Registration kTarget("grammar", {{'g', Gbnf}, {'s', Schema}, {'t', Stops}});

}  // namespace
}  // namespace portent::fuzz

// What shapes a language model's prompt and answer: chat templates, grammars, schemas and stop strings.
#include "generate/grammar/grammar.h"

#include <ggml-cpp.h>

#include <random>

#include "base/json_file.h"
#include "base/text.h"
#include "generate/chat_template.h"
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

// It has a token for each byte, and a few control tokens.
Tokenizer WithTemplate(const std::string& source) {
  constexpr int32_t kControl = 3;
  constexpr int32_t kByte = 6;
  std::vector<std::string> spellings = {"<unk>",      "<s>",           "</s>",  "<|im_start|>",
                                        "<|im_end|>", "<end_of_turn>", "[INST]"};
  std::vector<int32_t> kinds(spellings.size(), kControl);
  for (int byte = 0; byte < 256; ++byte) spellings.push_back(fmt::format("<0x{:02X}>", byte));
  kinds.resize(spellings.size(), kByte);
  auto texts = spellings | std::views::transform(&std::string::c_str) | std::ranges::to<std::vector>();

  const gguf_context_ptr file(gguf_init_empty());
  gguf_set_val_str(file.get(), "general.architecture", "llama");
  gguf_set_val_str(file.get(), "tokenizer.ggml.model", "llama");
  gguf_set_val_str(file.get(), "tokenizer.chat_template", source.c_str());
  gguf_set_arr_str(file.get(), "tokenizer.ggml.tokens", texts.data(), texts.size());
  gguf_set_arr_data(file.get(), "tokenizer.ggml.token_type", GGUF_TYPE_INT32, kinds.data(), kinds.size());
  const std::filesystem::path path = Scratch() / "vocabulary.gguf";
  Require(gguf_write_to_file(file.get(), path.c_str(), /*only_meta=*/true));
  return Tokenizer::Load(path).value();
}

// What the messages say makes no difference to the control tokens.
bool Chat(std::string_view input) {
  const ChatPosition position{TakeChoice(input, 2) == 1, /*awaits_answer=*/true};
  const Tokenizer tokenizer = WithTemplate(ToValidUtf8(TakePart(input)));
  std::vector<Message> messages;
  std::vector<Message> plain;
  do {
    const char* role = std::array{"system", "user", "assistant"}[TakeChoice(input, 3)];
    messages.push_back({role, ToValidUtf8(TakePart(input))});
    plain.push_back({role, "x"});
  } while (!input.empty());
  const auto controls = [&](const std::vector<Message>& chat) {
    return EncodeChat(tokenizer, chat, position).transform([&](Tokens tokens) {
      std::erase_if(tokens, [&](Token token) { return !tokenizer.ControlSpelling(token); });
      return tokens;
    });
  };
  const Result<Tokens> found = controls(messages);
  Require(found == controls(plain));
  return Accepted(EncodeEndOfAnswer(tokenizer)) && Accepted(found);
}

const Registration kTarget("grammar", {{'c', Chat}, {'g', Gbnf}, {'s', Schema}, {'t', Stops}});

}  // namespace
}  // namespace portent::fuzz

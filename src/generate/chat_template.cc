// The template is filled in with a stand-in for each message, and cut at its control tokens. Only then do the
// messages take their places, so nothing that a user writes can open or close a turn.
#include "generate/chat_template.h"

#include <llama.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "base/text.h"

namespace portent {
namespace {

constexpr std::string_view kMark = "\uE000";  // Goes on both sides of a message's number.
constexpr std::string_view kSpaces = " \t\n\r\f\v";

// libllama recognizes a template but doesn't run it, and so misses the system prompt that ChatML templates such as
// SmolLM2's and Qwen's supply when the caller gives none.
std::optional<std::string> DefaultSystemPrompt(std::string_view source) {
  for (const std::string_view opening : {"<|im_start|>system\n", "<|im_start|>system\\n"}) {
    for (const auto part : std::views::split(source, opening) | std::views::drop(1)) {
      const std::string_view rest(part);
      const std::string_view prompt = rest.substr(0, rest.find_first_of("<{'\"\\"));
      if (!prompt.empty() && rest.substr(prompt.size()).starts_with("<|im_end|>")) return std::string(prompt);
    }
  }
  return std::nullopt;
}

// Space around a message stays outside its stand-in, since some templates trim it.
std::string TakeStandIn(std::string& content, size_t number) {
  const size_t start = std::min(content.find_first_not_of(kSpaces), content.size());
  const size_t end = std::max(start, content.find_last_not_of(kSpaces) + 1);
  std::string stand_in = fmt::format("{}{}{}{}{}", content.substr(0, start), kMark, number, kMark, content.substr(end));
  content = content.substr(start, end - start);
  return stand_in;
}

Result<std::string> Render(const char* source, std::vector<Message>& messages, bool awaits_answer) {
  if (source == nullptr) return Fail(Code::kRejected, R"(this model has no chat template; send "text" instead)");
  std::vector<std::string> stand_ins(messages.size());
  std::vector<llama_chat_message> chat(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    stand_ins[i] = TakeStandIn(messages[i].content, i);
    chat[i] = {messages[i].role.c_str(), stand_ins[i].c_str()};
  }
  const int32_t size = llama_chat_apply_template(source, chat.data(), chat.size(), awaits_answer, nullptr, 0);
  if (size < 0) {
    return Fail(
        Code::kRejected,
        R"(libllama doesn't know this model's chat template; send "text" laid out by hand, with "special_tokens")");
  }
  std::string rendered(size + 1, '\0');
  llama_chat_apply_template(source, chat.data(), chat.size(), awaits_answer, rendered.data(), size + 1);
  rendered.pop_back();
  return rendered;
}

// Gemma's and Mistral's fold a system message into the user's turn that follows, and drop or garble one that is last.
Result<bool> HasSystemTurn(const char* source) {
  const auto size = [&](std::vector<Message> messages) {
    return Render(source, messages, /*awaits_answer=*/false).transform(std::ranges::size);
  };
  const Message system{"system", "a"};
  const Message user{"user", "b"};
  return PORTENT_TRY(size({system})) + PORTENT_TRY(size({user})) == PORTENT_TRY(size({system, user}));
}

std::string FillIn(std::string_view text, const std::vector<Message>& messages) {
  std::string filled;
  for (const auto [index, part] : std::views::enumerate(std::views::split(text, kMark))) {
    size_t number = messages.size();
    if (index % 2 == 1) std::from_chars(part.data(), part.data() + part.size(), number);
    filled += number < messages.size() ? messages[number].content : std::string_view(part);
  }
  return filled;
}

Result<Tokens> EncodeRendered(const Tokenizer& tokenizer, std::string_view rest, const std::vector<Message>& messages) {
  Tokens tokens;
  const auto add_text = [&](std::string_view text) -> Result<void> {
    std::string filled = FillIn(text, messages);
    if (!tokens.empty() && tokenizer.SwallowsSpaceAfter(tokens.back())) {
      filled.erase(0, filled.find_first_not_of(kSpaces));
    }
    tokens.append_range(PORTENT_TRY(tokenizer.Encode(filled)));
    return {};
  };
  // A part at a time, since libllama's search for control tokens takes time with the square of their number.
  Tokens skeleton;
  for (const auto part : std::views::split(rest, kMark)) {
    skeleton.append_range(PORTENT_TRY(tokenizer.Encode(std::string_view(part), /*control_tokens=*/true)));
  }
  for (const Token token : skeleton) {
    const auto spelling = tokenizer.ControlSpelling(token);
    const size_t at = spelling ? rest.find(*spelling) : std::string_view::npos;
    if (at == std::string_view::npos) continue;
    PORTENT_TRY(add_text(rest.substr(0, at)));
    tokens.push_back(token);
    rest.remove_prefix(at + spelling->size());
  }
  PORTENT_TRY(add_text(rest));
  return tokens;
}

}  // namespace

Result<Tokens> EncodeChat(const Tokenizer& tokenizer, std::vector<Message> messages, ChatPosition position) {
  for (const auto& [index, message] : std::views::enumerate(messages)) {
    if (message.role != "system" && message.role != "user" && message.role != "assistant") {
      return Fail(Code::kRejected, R"(messages[{}].role must be "system", "user" or "assistant", not {})", index,
                  Quoted(message.role));
    }
  }
  const char* source = tokenizer.chat_template();
  if (messages.back().role == "system" && !PORTENT_TRY(HasSystemTurn(source))) {
    return Fail(Code::kRejected,
                "this model has no turn for a system message; send a user's after it, in the same call");
  }
  if (source != nullptr && position.opens_conversation && messages.front().role != "system") {
    if (auto prompt = DefaultSystemPrompt(source)) messages.insert(messages.begin(), {"system", *std::move(prompt)});
  }
  const std::string rendered = PORTENT_TRY(Render(source, messages, position.awaits_answer));
  return EncodeRendered(tokenizer, rendered, messages);
}

Result<Tokens> EncodeEndOfAnswer(const Tokenizer& tokenizer) {
  std::vector<Message> exchange = {{"user", "?"}, {"assistant", "!"}};
  const std::string rendered = PORTENT_TRY(Render(tokenizer.chat_template(), exchange, /*awaits_answer=*/false));
  return EncodeRendered(tokenizer, std::string_view(rendered).substr(rendered.rfind(kMark) + kMark.size()), {});
}

}  // namespace portent

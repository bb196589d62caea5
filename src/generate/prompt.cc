#include "generate/prompt.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace portent {
namespace {

constexpr size_t kMostStops = 64;
constexpr size_t kLongestStop = 1024;

}  // namespace

Result<Tokens> EncodeInput(const Tokenizer& tokenizer, const InputOptions& input, ChatPosition position) {
  const auto is_utf8 = [](const Message& message) { return IsUtf8(message.content); };
  if (!IsUtf8(input.text) || !std::ranges::all_of(input.messages, is_utf8)) {
    return Fail(Code::kRejected, "the input is not UTF-8");
  }
  if (!input.messages.empty()) return EncodeChat(tokenizer, input.messages, position);
  const Tokens all = PORTENT_TRY(tokenizer.Encode(input.text, input.special_tokens));
  auto taken = std::span(all).subspan(std::min<size_t>(input.token_offset.value_or(0), all.size()));
  if (input.max_tokens > 0U) taken = taken.first(std::min<size_t>(*input.max_tokens, taken.size()));
  return Tokens(taken.begin(), taken.end());
}

size_t GrammarSize(const InputOptions& options) {
  return options.grammar ? options.grammar->size() : options.json_schema ? options.json_schema->size() : 0;
}

Result<void> CheckOptions(const InputOptions& options, const Limits& limits) {
  const auto refuse = [](std::string_view why) { return Fail(Code::kRejected, "{}", why); };
  if (!options.messages.empty()) {
    if (!options.text.empty()) return refuse("give text or messages, not both");
    if (options.special_tokens) return refuse("special_tokens applies only to text; messages always stay plain text");
    if (options.max_tokens > 0U || options.token_offset > 0U) {
      return refuse(
          "max_tokens and token_offset cut the input, and only text; to cap the answer, use max_output_tokens");
    }
  }
  if (options.keep && options.ignore_context) {
    return refuse("keep adds to the context, so it can't go with ignore_context");
  }
  if (options.grammar && options.json_schema) return refuse("give grammar or json_schema, not both");
  if ((options.grammar || options.json_schema) && options.ignore_eos) {
    return refuse("a grammar ends the response, so it can't go with ignore_eos");
  }
  if (GrammarSize(options) > limits.max_grammar_bytes) {
    return Fail(Code::kRejected, "{} has {} bytes, and may have {}; shorten it, or raise --max-grammar-kb",
                options.grammar ? "the grammar" : "json_schema", GrammarSize(options), limits.max_grammar_bytes);
  }
  if (!std::isfinite(options.temperature) || options.temperature < 0) return refuse("temperature must be 0 or more");
  if (std::isnan(options.top_p) || options.top_p <= 0 || options.top_p > 1) {
    return refuse("top_p must be above 0, and at most 1");
  }
  const auto is_bad_stop = [](const std::string& stop) { return stop.empty() || stop.size() > kLongestStop; };
  if (options.stop.size() > kMostStops || std::ranges::any_of(options.stop, is_bad_stop)) {
    return Fail(Code::kRejected, "stop takes up to {} strings of 1 to {} bytes", kMostStops, kLongestStop);
  }
  return {};
}

Result<Tokens> JoinPrompt(const Tokenizer& tokenizer, Tokens context, const Tokens& added, bool awaits_answer,
                          size_t context_size) {
  const auto start = tokenizer.start_token();
  if (context.empty() && start && (added.empty() ? awaits_answer : added.front() != *start)) context.push_back(*start);

  const size_t total = context.size() + added.size();
  if (total + (awaits_answer ? 1 : 0) > context_size) {
    return Fail(Code::kRejected,
                "{} tokens ({} of context and {} of input) {} the model's context of {} tokens; send less, or start a "
                "new session",
                total, context.size(), added.size(), total > context_size ? "exceed" : "leave no room for an answer in",
                context_size);
  }
  if (total == 0 && awaits_answer) return Fail(Code::kRejected, "there is nothing to answer; give text or messages");
  context.append_range(added);
  return context;
}

}  // namespace portent

#include "formats/openai.h"

#include "formats/errors.h"
#include "formats/json_record.h"
#include "formats/session.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

using Request = CompletionRequest;

// For labels that have no bearing on the answer.
template <class Record>
Result<void> Ignore(FieldValue in, Record& /*record*/) {
  return SkipValue(in.value, Limits{});
}

// For a feature that we lack: only zero, false, "none" and empty values pass.
template <class Record>
Result<void> Off(FieldValue in, Record& /*record*/) {
  std::string text;
  PORTENT_TRY(ReadJsonText(in, text));
  if (!text.starts_with('"')) std::erase_if(text, [](unsigned char character) { return character <= ' '; });
  for (const std::string_view nothing : {"0", "0.0", "false", R"("none")", R"("")", "[]", "{}"}) {
    if (text == nothing) return {};
  }
  return in.place.Reject("is not supported; leave it out");
}

// Zero asks for the chosen token's log probability.
Result<void> ReadLogprobs(FieldValue in, Request& request) {
  if (Spelling(in.value) == "0") return in.place.Reject("is not supported; leave it out");
  return Off(in, request);
}

// With no tools, the model has no choice to make.
Result<void> ReadToolChoice(FieldValue in, Request& request) {
  return Spelling(in.value) == R"("auto")" ? Result<void>() : Off(in, request);
}

Result<void> One(FieldValue in, Request& /*request*/) {
  if (Spelling(in.value) == "1") return {};
  return in.place.Reject("must be 1; send a request for each answer");
}

Result<void> ReadCap(FieldValue in, Request& request) {
  const std::optional<uint32_t> other = request.max_output_tokens;
  PORTENT_TRY(Read(in, request.max_output_tokens));
  if (request.max_output_tokens == 0U) return in.place.Reject("must be at least 1");
  if (other && other != request.max_output_tokens) {
    return in.place.Reject("differs from the other cap on tokens; keep one");
  }
  return {};
}

// OpenAI's seeds have 64 bits and a sign, and ours 32.
Result<void> ReadSeed(FieldValue in, Request& request) {
  int64_t seed = 0;
  if (in.value.get_int64().get(seed) != simdjson::SUCCESS) return in.place.Expected("an integer", in.value);
  request.seed = static_cast<uint32_t>(seed + (seed >> 32) * 0x9E37'79B9ULL);
  return {};
}

Result<void> ReadContent(FieldValue in, Message& message) {
  if (!IsList(in.value)) return Read(in, message.content);
  constexpr auto kOnlyText = [](FieldValue type, Message&) -> Result<void> {
    if (Spelling(type.value) == R"("text")") return {};
    return type.place.Expected(R"("text", the only kind of content supported)", type.value);
  };
  constexpr auto kAppend = [](FieldValue text, Message& whole) {
    std::string part;
    return Read(text, part).transform([&] { whole.content += (whole.content.empty() ? "" : "\n") + part; });
  };
  static constexpr Field<Message> kFields[] = {{"type", kOnlyText}, {"text", kAppend}};
  return ReadList(in, [&](FieldValue part) { return ReadRecord(part, kFields, message); });
}

Result<void> ReadMessages(FieldValue in, Request& request) {
  static constexpr Field<Message> kFields[] = {{"role", Into<&Message::role>},
                                               {"content", ReadContent},
                                               {"name", Off},
                                               {"tool_calls", Off},
                                               {"annotations", Off}};
  return ReadList(in, [&](FieldValue item) -> Result<void> {
    Message& message = request.messages.emplace_back();
    PORTENT_TRY(ReadRecord(item, kFields, message));
    if (message.role == "developer") message.role = "system";
    return {};
  });
}

Result<void> ReadPrompt(FieldValue in, Request& request) {
  std::vector<std::string> prompts;
  PORTENT_TRY(Read(in, prompts));
  if (prompts.size() != 1) return in.place.Reject("must be one text; send a request for each");
  request.text = std::move(prompts[0]);
  return {};
}

Result<void> ReadStreamOptions(FieldValue in, Request& request) {
  static constexpr Field<Request> kFields[] = {{"include_usage", Into<&Request::include_usage>},
                                               {"include_obfuscation", Off}};
  return ReadRecord(in, kFields, request);
}

Result<void> ReadResponseFormat(FieldValue in, Request& request) {
  struct Format {
    std::string type;
    std::string schema;
  } format;
  static constexpr Field<Format> kSchemaFields[] = {
      {"schema", [](FieldValue schema, Format& out) { return ReadJsonText(schema, out.schema); }},
      {"name", Ignore},
      {"description", Ignore},
      {"strict", Ignore}};  // Always.
  static constexpr Field<Format> kFields[] = {
      {"type", Into<&Format::type>},
      {"json_schema", [](FieldValue schema, Format& out) { return ReadRecord(schema, kSchemaFields, out); }}};
  PORTENT_TRY(ReadRecord(in, kFields, format));
  const bool is_plain = format.type == "text" || format.type == "json_object";
  if (format.schema.empty() ? !is_plain : format.type != "json_schema") {
    return in.place.Reject(R"(must have the type "text", "json_object", or "json_schema" with json_schema.schema)");
  }
  if (format.type != "text") request.json_schema = is_plain ? R"({"type":"object"})" : format.schema;
  return {};
}

constexpr Field<Request> kFields[] = {
    {"model", Into<&Request::model>},
    {"messages", ReadMessages},
    {"prompt", ReadPrompt},
    {"max_tokens", ReadCap},
    {"max_completion_tokens", ReadCap},
    {"temperature", Into<&Request::temperature>},
    {"top_p", Into<&Request::top_p>},
    {"seed", ReadSeed},
    {"stop", Into<&Request::stop>},
    {"stream", Into<&Request::stream>},
    {"stream_options", ReadStreamOptions},
    {"response_format", ReadResponseFormat},
    // Ours.
    {"top_k", Into<&Request::top_k>},
    {"ignore_eos", Into<&Request::ignore_eos>},
    {"grammar", Into<&Request::grammar>},
    {"special_tokens", Into<&Request::special_tokens>},
    {"speculate", Into<&Request::speculate>},
    // Theirs, which we lack.
    {"n", One},
    {"best_of", One},
    {"frequency_penalty", Off},
    {"presence_penalty", Off},
    {"logit_bias", Off},
    {"logprobs", ReadLogprobs},
    {"top_logprobs", Off},
    {"echo", Off},
    {"suffix", Off},
    {"tools", Off},
    {"tool_choice", ReadToolChoice},
    {"store", Off},
    {"reasoning_effort", Off},
    {"parallel_tool_calls", Ignore},
    {"user", Ignore},
    {"metadata", Ignore},
    {"safety_identifier", Ignore},
    {"prompt_cache_key", Ignore},
};

std::string Usage(const ResponseSummary& summary) {
  const uint32_t prompt = summary.context_tokens + summary.input_tokens;
  return fmt::format(R"("usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                     prompt, summary.output_tokens, prompt + summary.output_tokens, summary.cached_tokens);
}

std::string Choices(std::string_view content, std::string_view finish_reason) {
  return fmt::format(R"("choices":[{{"index":0,{},"logprobs":null,"finish_reason":{}}}])", content,
                     finish_reason.empty() ? "null" : JsonString(finish_reason));
}

}  // namespace

Result<CompletionRequest> DecodeCompletionRequest(const Bytes& body, CompletionKind kind, const Limits& limits) {
  constexpr uint32_t kDefaultTextTokens = 16;
  Request request = PORTENT_TRY(ReadBody(body, kFields, limits, Request{{.temperature = 1}, kind}));
  if (request.model.empty()) return Fail(Code::kInvalid, "the body lacks a model; GET /v1/models lists them");
  const bool chat = kind == CompletionKind::kChat;
  if (chat == request.messages.empty()) {
    return Fail(Code::kInvalid,
                "/v1/chat/completions takes at least one of messages, and /v1/completions takes a prompt");
  }
  if (!chat && !request.max_output_tokens) request.max_output_tokens = kDefaultTextTokens;
  request.keep = chat;  // The answer stays in the cache, for the next turn to start from.
  return request;
}

CompletionWriter::CompletionWriter(const CompletionRequest& request, std::string_view id, int64_t unix_time)
    : chat_(request.kind == CompletionKind::kChat),
      include_usage_(request.include_usage),
      head_(fmt::format(R"("id":"{}cmpl-{}","object":"{}{}","created":{},"model":{})", chat_ ? "chat" : "", id,
                        chat_ ? "chat.completion" : "text_completion", chat_ && request.stream ? ".chunk" : "",
                        unix_time, JsonString(request.model))) {}

Bytes CompletionWriter::Whole(std::string_view text, const ResponseSummary& summary) const {
  const std::string content = chat_ ? fmt::format(R"("message":{{"role":"assistant","content":{}}})", JsonString(text))
                                    : R"("text":)" + JsonString(text);
  return Bytes(fmt::format("{{{},{},{}}}", head_, Choices(content, NameOf(summary.finish_reason)), Usage(summary)));
}

std::string CompletionWriter::Chunk(std::string_view content, std::string_view finish_reason) const {
  return fmt::format("data: {{{},{}{}}}\n\n", head_, Choices(content, finish_reason),
                     include_usage_ ? R"(,"usage":null)" : "");
}

Bytes CompletionWriter::FirstEvent() const {
  return Bytes(chat_ ? Chunk(R"("delta":{"role":"assistant","content":""})", "") : "");
}

Bytes CompletionWriter::Event(std::string_view text) const {
  return Bytes(Chunk(
      chat_ ? fmt::format(R"("delta":{{"content":{}}})", JsonString(text)) : R"("text":)" + JsonString(text), ""));
}

Bytes CompletionWriter::LastEvents(const Result<ResponseSummary>& summary) const {
  if (!summary) return Bytes(fmt::format("data: {}\n\n", EncodeOpenAiError(summary.error()).view()));
  Bytes events(Chunk(chat_ ? R"("delta":{})" : R"("text":"")", NameOf(summary->finish_reason)));
  if (include_usage_) events.Append(fmt::format("data: {{{},\"choices\":[],{}}}\n\n", head_, Usage(*summary)));
  events.Append("data: [DONE]\n\n");
  return events;
}

}  // namespace portent

#include "formats/session.h"

#include "formats/errors.h"
#include "formats/json_record.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

Result<void> ReadMessages(FieldValue in, InputOptions& options) {
  static constexpr Field<Message> kFields[] = {{"role", Into<&Message::role>}, {"content", Into<&Message::content>}};
  return ReadList(in, [&](FieldValue item) { return ReadRecord(item, kFields, options.messages.emplace_back()); });
}

// The specification lets this one be negative, to mean the same as absent.
Result<void> ReadScoreInterval(FieldValue in, InputOptions& options) {
  if (Spelling(in.value).starts_with('-') && in.value.get_int64().error() == simdjson::SUCCESS) return {};
  return Read(in, options.ts_interval);
}

// A schema may also come as a string that holds it.
Result<void> ReadSchema(FieldValue in, InputOptions& options) {
  return in.value.is_string().value() ? Read(in, options.json_schema) : ReadJsonText(in, options.json_schema.emplace());
}

std::string ScoresField(const std::optional<std::vector<float>>& scores) {
  return scores ? fmt::format(R"(,"ts_scores":[{}])", fmt::join(*scores, ",")) : "";
}

std::string CategoriesField(std::span<const std::string> categories) {
  if (categories.empty()) return "";
  return fmt::format(R"(,"ts_categories":[{}])", fmt::join(categories | std::views::transform(JsonString), ","));
}

}  // namespace

Result<void> CheckTextSize(size_t body_bytes, const Limits& limits) {
  if (body_bytes <= limits.max_text_bytes) return {};
  return Fail(Code::kTooLarge, "the body has {} bytes, and one for a language model may have {}", body_bytes,
              limits.max_text_bytes);
}

Result<std::optional<std::string>> DecodeStartSession(const Bytes& body, const Limits& limits) {
  struct Start {
    std::optional<std::string> handle;
  };
  static constexpr Field<Start> kFields[] = {{"handle", Into<&Start::handle>}};
  if (body.empty()) return std::nullopt;
  return PORTENT_TRY(ReadBody(body, kFields, limits)).handle;
}

Result<InputOptions> DecodeInputOptions(const Bytes& body, const Limits& limits, InputOptions defaults) {
  static constexpr Field<InputOptions> kFields[] = {
      {"text", Into<&InputOptions::text>},
      {"messages", ReadMessages},
      {"special_tokens", Into<&InputOptions::special_tokens>},
      {"token_offset", Into<&InputOptions::token_offset>},
      {"max_tokens", Into<&InputOptions::max_tokens>},
      {"ignore_context", Into<&InputOptions::ignore_context>},
      {"keep", Into<&InputOptions::keep>},
      {"max_output_tokens", Into<&InputOptions::max_output_tokens>},
      {"ts_interval", ReadScoreInterval},
      {"ignore_eos", Into<&InputOptions::ignore_eos>},
      {"stop", Into<&InputOptions::stop>},
      {"temperature", Into<&InputOptions::temperature>},
      {"top_k", Into<&InputOptions::top_k>},
      {"top_p", Into<&InputOptions::top_p>},
      {"seed", Into<&InputOptions::seed>},
      {"grammar", Into<&InputOptions::grammar>},
      {"json_schema", ReadSchema},
      {"speculate", Into<&InputOptions::speculate>},
  };
  return ReadBody(body, kFields, limits, std::move(defaults));
}

Bytes EncodeLoaded(std::string_view handle, std::span<const std::string> safety_categories) {
  return Bytes(fmt::format(R"({{"result":"kSuccess","handle":"{}"{}}})", handle, CategoriesField(safety_categories)));
}

Bytes EncodeLoadFailure(LoadModelResult result, const Error& error) {
  return Bytes(fmt::format(R"({{"result":"{}","error":{}}})",
                           result == LoadModelResult::kGpuBlocked ? "kGpuBlocked" : "kFailedToLoadLibrary",
                           JsonString(error.message)));
}

std::string_view NameOf(PerformanceClass performance_class) {
  constexpr std::string_view kNames[] = {"kError", "kGpuBlocked", "kFailedToLoadLibrary", "kVeryLow", "kLow", "kMedium",
                                         "kHigh",  "kVeryHigh"};
  return kNames[std::to_underlying(performance_class)];
}

std::string_view NameOf(FinishReason reason) { return reason == FinishReason::kStop ? "stop" : "length"; }

Bytes EncodePerformance(const DevicePerformance& device) {
  const std::string details =
      !device.error.empty()
          ? fmt::format(R"("error":{})", JsonString(device.error))
          : fmt::format(R"("input_tokens_per_second":{:.1f},"output_tokens_per_second":{:.1f},"parameters":{:.0f},)"
                        R"("scale":{:.4g},"memory_mib":{:.0f},"decoder":{},"cached":{})",
                        device.input_tokens_per_second, device.output_tokens_per_second, device.parameters,
                        device.scale, device.memory_mib, JsonString(device.decoder), device.cached);
  return Bytes(fmt::format(R"({{"performance_class":"{}",{}}})", NameOf(device.performance_class), details));
}

Bytes EncodeEvent(const ResponseChunk& chunk) {
  return Bytes(fmt::format("event: response\ndata: {{\"text\":{}{}}}\n\n", JsonString(chunk.text),
                           ScoresField(chunk.ts_scores)));
}

std::string SummaryFields(const ResponseSummary& summary) {
  return fmt::format(R"("finish_reason":"{}","input_tokens":{},"output_tokens":{}{})", NameOf(summary.finish_reason),
                     summary.input_tokens, summary.output_tokens, ScoresField(summary.ts_scores));
}

Bytes EncodeEvent(const ResponseSummary& summary) {
  return Bytes(fmt::format("event: complete\ndata: {{{}}}\n\n", SummaryFields(summary)));
}

Bytes EncodeEvent(const Error& error) {
  return Bytes(fmt::format("event: error\ndata: {}\n\n", EncodePlainError(error).view()));
}

}  // namespace portent

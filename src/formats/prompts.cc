#include "formats/prompts.h"

#include "features/table/csv_file.h"
#include "formats/json_record.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

// Takes the key, and leaves the other fields as JSON.
Result<void> SplitObject(json::object object, const Place& place, std::string& key, Bytes& rest) {
  rest.Append('{');
  for (json::field field : object) {
    const std::string_view name = field.unescaped_key();
    if (name == PromptPipeline().key) {
      key = KeyAsJson(PORTENT_TRY(ReadCell(field.value(), place[name])));
      continue;
    }
    std::string text;
    PORTENT_TRY(ReadJsonText({field.value(), place}, text));
    WriteKey(name, rest);
    rest.Append(text + ",");
  }
  Close('}', rest);
  return {};
}

Result<Prompt> ReadJsonPrompt(RecordReader& reader, Record record, const InputOptions& defaults, const Limits& limits) {
  const Place place = reader.PlaceOf(record.number);
  Prompt prompt{defaults};
  Bytes options;
  PORTENT_TRY(reader.ReadJson(record.text, place, limits, [&](json::value value) -> Result<void> {
    if (value.is_string().value()) return Read({value, place}, prompt.input.text);
    if (!IsObject(value)) return place.Expected(R"(a string, or an object with "text" or "messages")", value);
    return SplitObject(value.get_object(), place, prompt.key, options);
  }));
  if (options.empty()) return prompt;
  Result<InputOptions> input = DecodeInputOptions(options, limits, defaults);
  if (!input) return Fail(Code::kRejected, "{}: {}", place.Spell(), input.error().message);
  prompt.input = *std::move(input);
  return prompt;
}

}  // namespace

const Pipeline& PromptPipeline() {
  static const Pipeline model{.table = Table{.columns = {TextColumns().columns[0]}}};
  return model;
}

Result<Prompt> ReadPrompt(RecordReader& reader, Record record, const InputOptions& defaults, const Limits& limits) {
  using enum FileFormat;
  const Place place = reader.PlaceOf(record.number);
  const FileFormat format = reader.format();
  if (format == kImage) return place.Reject("is an image, but the model takes prompts");
  if (record.text.size() > limits.max_text_bytes) {
    return place.Reject("is past the limit of {} bytes of text", limits.max_text_bytes);
  }
  if (format == kJsonLines || format == kRequest ||
      (format == kTfRecord && HoldsJson(record.text, /*may_be_text=*/true)))
    return ReadJsonPrompt(reader, record, defaults, limits);

  Prompt prompt{defaults};
  const auto take = [&](Cell text, Cell key) {
    prompt.input.text = text.text;
    prompt.key = KeyAsJson(key);
    return std::move(prompt);
  };
  if (const auto features = format == kTfRecord ? ParseExample(record.text) : std::nullopt) {
    Row row(*PromptPipeline().table, PromptPipeline().key);
    PORTENT_TRY(row.ReadExample(*features, place));
    return take(row.cells()[0], row.key());
  }
  PORTENT_TRY(CheckUtf8(record.text, place));
  if (format != kCsv) return take({.text = record.text}, {});
  PORTENT_TRY(reader.csv().Read(record.text, place));
  return take(reader.csv().cells()[0], reader.csv().key());
}

void WriteAnswer(const Prompt& prompt, std::string_view text, const ResponseSummary& summary, Bytes& out) {
  const std::string key = prompt.key.empty() ? "" : fmt::format(R"("{}":{},)", PromptPipeline().key, prompt.key);
  out.Append(fmt::format(R"({{{}"text":{},{}}})", key, JsonString(text), SummaryFields(summary)));
  out.Append('\n');
}

}  // namespace portent

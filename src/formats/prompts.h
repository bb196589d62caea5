#pragma once

#include "formats/record_reader.h"
#include "portent/input_options.h"

// A language model's records in a batch job, and their answers.
namespace portent {

struct Prompt {
  InputOptions input;
  std::string key;  // As JSON. Empty if there is none.
};

// What a file of prompts is opened for: one column, "text".
const Pipeline& PromptPipeline();

// A line, a row or a JSON string is the text. A JSON object is InputOptions, over `defaults`, and perhaps a key.
Result<Prompt> ReadPrompt(RecordReader& reader, Record record, const InputOptions& defaults, const Limits& limits);

// With its line break.
void WriteAnswer(const Prompt& prompt, std::string_view text, const ResponseSummary& summary, Bytes& out);

}  // namespace portent

// The files of instances that `portent predict` and batch jobs read.
#include <absl/crc/crc32c.h>
#include <fcntl.h>

#include <bit>

#include "base/files.h"
#include "base/lines.h"
#include "base/text.h"
#include "formats/compression.h"
#include "formats/instance_file.h"
#include "formats/prompts.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/sample_models.h"

namespace portent::fuzz {
namespace {

constexpr size_t kLongestRecord = 2 * kKiB;

Descriptor Stored(std::string_view content) { return {Put("input", content), O_RDONLY | O_CREAT}; }

// Whether the file opens and `read` takes each of its records. Reading goes on after a fault, as in a job.
template <class Read>
bool ReadRecords(const Pipeline& model, std::string_view flags, std::string_view content, Read read) {
  constexpr const char* kNames[] = {"input", "input.csv", "input.jsonl", "input.txt", "input.json", "input.tfrecord"};
  const Descriptor stored = Stored(content);
  Lines lines(stored.get(), kNames[TakeChoice(flags, std::size(kNames))], kLongestRecord);
  const size_t choice = TakeChoice(flags, 6);
  InstanceFile file(lines, model, SmallLimits(),
                    {.decimal = static_cast<DecimalMark>(choice % 3), .keys_images = true, .looks_ahead = choice < 3});
  if (!Accepted(file.Open())) return false;
  RecordReader reader = file.reader();
  bool sound = true;
  for (size_t count = 0; count < 2 * SmallLimits().max_instances; ++count) {
    const Result<std::optional<std::string_view>> record = file.Next();
    if (record && !*record) break;
    sound = Accepted(record) && read(reader, Record{**record, file.number()}) && sound;
  }
  return sound;
}

// However many records fail, each of the others gets one line.
bool ReadInstances(const Pipeline& model, std::string_view flags, std::string_view content) {
  const Patience patience;
  Instances instances({model, SmallLimits(), patience}, {});
  size_t added = 0;
  bool past_limit = false;
  const bool sound = ReadRecords(model, flags, content, [&](RecordReader& reader, Record record) {
    if (past_limit) return false;
    const Result<void> result = reader.Add(record, SmallLimits(), instances);
    past_limit = !result && result.error().code == Code::kTooLarge;
    added += result ? 1 : 0;
    return Accepted(result);
  });
  if (past_limit) return false;
  Require(instances.count() == added);
  const std::optional<Batches> outputs = Answer(model, instances.TakeBatches());
  if (!outputs || added == 0) return false;
  Bytes lines;
  instances.WritePredictions(*outputs, "b64", '\n', lines);
  Require(std::cmp_equal(std::ranges::count(lines.view(), '\n'), added), lines.view());
  for (const auto line : std::views::split(Trimmed(lines.view()), '\n')) {
    Require(IsJson(std::string_view(line)), lines.view());
  }
  return sound;
}

bool InstancesFile(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  return input.size() >= 2 && ReadInstances(model, input.substr(0, 2), input.substr(2));
}

// A fuzzer can't guess checksums, so this frames each part for it.
bool TfRecords(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  Bytes file;
  const auto append_checked = [&](std::string_view bytes) {
    file.Append(bytes);
    file.AppendValue(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xA282'EAD8);
  };
  while (!input.empty()) {
    const std::string_view record = TakePart(input);
    const uint64_t size = record.size();
    append_checked({reinterpret_cast<const char*>(&size), sizeof size});
    append_checked(record);
  }
  return ReadInstances(model, "00", file.view());
}

bool Prompts(std::string_view input) {
  if (input.size() < 2) return false;
  return ReadRecords(PromptPipeline(), input.substr(0, 2), input.substr(2), [](RecordReader& reader, Record record) {
    const Result<Prompt> prompt = ReadPrompt(reader, record, {}, SmallLimits());
    if (!Accepted(prompt)) return false;
    Bytes line;
    WriteAnswer(*prompt, prompt->input.text, {}, line);
    Require(IsUtf8(prompt->input.text) && IsJson(line.view()), line.view());
    return true;
  });
}

// Lines must agree with the plainest way of splitting, gzipped or not, wherever the end of its first read falls.
bool SplitLines(std::string_view input) {
  constexpr size_t kLongest = 40;
  const bool gzipped = TakeChoice(input, 2) == 1;
  const size_t before = 64 * kKiB - TakeChoice(input, 64);
  const std::string text = std::string(before, 'x').append(input);
  const Descriptor stored = Stored(gzipped ? Deflate(text, Coding::kGzip).view() : text);
  Lines lines(stored.get(), "input", kLongest);
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", std::max(start, before)), text.size());
    const Result<std::optional<std::string_view>> line = lines.Next();
    Require(end - start > kLongest ? !line : line && *line == text.substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  Require(!lines.Next().value());
  return true;
}

bool Image(std::string_view input) {
  const Pipeline& model = TakeModel(input);
  return model.image && Accepted(model.image->Prepare(input, SmallLimits()));
}

const Registration kTarget("files",
                           {{'i', InstancesFile}, {'r', TfRecords}, {'p', Prompts}, {'l', SplitLines}, {'m', Image}});

}  // namespace
}  // namespace portent::fuzz

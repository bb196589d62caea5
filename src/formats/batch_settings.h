#pragma once

#include <map>

#include "base/json_file.h"
#include "formats/instance_file.h"

// nlohmann_json 3.12 writes an optional, but doesn't read one.
template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

namespace portent {

// What the results of `portent predict` or a batch job depend on, beside the model and the files.
struct BatchSettings {
  std::string format;   // One of kFormatNames, "lines" for Cloud ML's TEXT, or empty.
  std::string decimal;  // One of kDecimalNames, or empty.
  uint32_t batch_size = 0;
  std::optional<uint32_t> top_k;
  bool truncate = false;

  // For a language model.
  std::string system;
  bool raw_prompts = false;
  std::optional<uint32_t> max_output_tokens;
  std::string input_options;  // JSON as it was written, since the order of a schema's properties matters.

  [[nodiscard]] Wishes wishes() const { return {truncate ? std::optional(true) : std::nullopt, top_k}; }
  [[nodiscard]] InstanceFile::Options reading() const;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchSettings, format, decimal, batch_size, top_k, truncate, system, raw_prompts,
                                   max_output_tokens, input_options)

inline const std::map<std::string, FileFormat> kFormatNames = {{"jsonl", FileFormat::kJsonLines},
                                                               {"csv", FileFormat::kCsv},
                                                               {"text", FileFormat::kText},
                                                               {"request", FileFormat::kRequest},
                                                               {"tfrecord", FileFormat::kTfRecord}};
inline const std::map<std::string, DecimalMark> kDecimalNames = {{"point", DecimalMark::kPoint},
                                                                 {"comma", DecimalMark::kComma}};

inline InstanceFile::Options BatchSettings::reading() const {
  return {.format = kFormatNames.contains(format) ? std::optional(kFormatNames.at(format)) : std::nullopt,
          .decimal = decimal.empty() ? DecimalMark::kUnknown : kDecimalNames.at(decimal),
          .prefers_text = format == "lines"};
}

}  // namespace portent

#include "formats/job_request.h"

#include <ranges>

#include "formats/json_record.h"
#include "formats/resource_fields.h"

namespace portent {
namespace {

// Google's JSON writes a 64-bit integer as a string.
std::optional<uint32_t> ToCount(const Json& value) {
  const Json number = value.is_string() ? Json::parse(value.get<std::string>().substr(0, 16), nullptr, false) : value;
  if (!number.is_number_unsigned() || number > UINT32_MAX) return std::nullopt;
  return number.get<uint32_t>();
}

constexpr FieldKind kCount{"a whole number", [](const Json& value) { return ToCount(value).has_value(); }};

constexpr KeptField kJobFields[] = {{"jobId", kText}, {"predictionInput", kObject}, {"labels", kLabels}};
constexpr KeptField kInputFields[] = {{"modelName", kText},
                                      {"versionName", kText},
                                      {"uri", kText},
                                      {"dataFormat", kText},
                                      {"outputDataFormat", kText},
                                      {"inputPaths", kTexts},
                                      {"outputPath", kText},
                                      {"batchSize", kCount},
                                      {"maxWorkerCount", kCount},
                                      {"region", kText},
                                      {"runtimeVersion", kText},
                                      {"signatureName", kText},
                                      {"decimal", kText},
                                      {"topK", kCount},
                                      {"truncate", kFlag},
                                      {"system", kText},
                                      {"rawPrompts", kFlag},
                                      {"inputOptions", kObject}};

Result<std::string> ToFormatName(const std::string& data_format) {
  static const std::map<std::string, std::string> names = {
      {"DATA_FORMAT_UNSPECIFIED", ""}, {"JSON", "jsonl"}, {"TEXT", "lines"}, {"CSV", "csv"}, {"TF_RECORD", "tfrecord"},
      {"TF_RECORD_GZIP", "tfrecord"}};
  if (const auto found = names.find(data_format); found != names.end()) return found->second;
  return Fail(Code::kInvalid, "dataFormat is {}, but must be one of {}", Quoted(data_format),
              fmt::join(names | std::views::keys, ", "));
}

// As it was written, which a Json does not keep.
Result<std::string> FindInputOptions(const Bytes& body) {
  std::string text;
  const auto each = [](json::object object, std::string_view camel_name, auto use) -> Result<void> {
    for (json::field field : object) {
      if (ToCamelCase(field.unescaped_key()) == camel_name && IsObject(field.value())) PORTENT_TRY(use(field.value()));
    }
    return {};
  };
  PORTENT_TRY(ReadJsonObject(body, {}, [&](json::object& root) {
    return each(root, "predictionInput", [&](json::value& input) {
      return each(input.get_object(), "inputOptions",
                  [&](json::value& value) { return ReadJsonText({value, Place("")}, text); });
    });
  }));
  return text;
}

Result<BatchSettings> ToSettings(const Json& input) {
  BatchSettings settings{.format = PORTENT_TRY(ToFormatName(input.value("dataFormat", "DATA_FORMAT_UNSPECIFIED"))),
                         .decimal = input.value("decimal", ""),
                         .batch_size = ToCount(Member(input, "batchSize")).value_or(0),
                         .top_k = ToCount(Member(input, "topK")),
                         .truncate = input.value("truncate", false),
                         .system = input.value("system", ""),
                         .raw_prompts = input.value("rawPrompts", false)};
  if (!settings.decimal.empty() && !kDecimalNames.contains(settings.decimal)) {
    return Fail(Code::kInvalid, "decimal is {}, but must be point or comma", Quoted(settings.decimal));
  }
  if (const std::string format = input.value("outputDataFormat", "JSON");
      format != "JSON" && format != "DATA_FORMAT_UNSPECIFIED") {
    return Fail(Code::kInvalid, "outputDataFormat is {}, but results are written only as JSON", Quoted(format));
  }
  return settings;
}

}  // namespace

Result<NewJob> DecodeNewJob(const Bytes& body) {
  NewJob job{.details = PORTENT_TRY(DecodeResource(body, kJobFields))};
  job.id = job.details.value("jobId", "");
  PORTENT_TRY(CheckResourceName("jobId", job.id));
  if (!job.details.contains("predictionInput")) return Fail(Code::kInvalid, "the body lacks predictionInput");
  const Json& input = job.details["predictionInput"] =
      PORTENT_TRY(KeepFields(job.details["predictionInput"], kInputFields));

  job.model_name = input.value("modelName", "");
  job.version_name = input.value("versionName", "");
  job.uri = input.value("uri", "");
  if (std::ranges::count(std::array{job.model_name, job.version_name, job.uri}, "") != 2) {
    return Fail(Code::kInvalid, "predictionInput must have just one of modelName, versionName and uri");
  }
  job.inputs = input.value("inputPaths", job.inputs);
  job.output = input.value("outputPath", "");
  if (job.inputs.empty() || job.output.empty()) {
    return Fail(Code::kInvalid, "predictionInput must have inputPaths and an outputPath");
  }
  job.settings = PORTENT_TRY(ToSettings(input));
  job.settings.input_options = PORTENT_TRY(FindInputOptions(body));
  return job;
}

Result<JobFilter> DecodeJobFilter(std::string_view filter) {
  JobFilter decoded;
  for (const auto word : std::views::split(filter, ' ')) {
    const std::string_view term(word);
    if (term.empty() || term == "AND") continue;
    const std::string_view name = term.substr(0, term.find_first_of(":="));
    std::string* pattern = name == "jobId" ? &decoded.id : name == "state" ? &decoded.state : nullptr;
    if (pattern == nullptr || *pattern != "*" || name == term) {
      return Fail(Code::kInvalid,
                  "the filter has {}, but may have only a jobId and a state, as in jobId:a* AND state:FAILED",
                  Quoted(term));
    }
    *pattern = term.substr(name.size() + 1);
    std::erase(*pattern, '"');
  }
  return decoded;
}

}  // namespace portent

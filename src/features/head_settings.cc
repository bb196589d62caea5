// Where a Head comes from: config.json or sentence-transformers' files, then portent.toml.
#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/files.h"
#include "base/limits.h"
#include "base/lines.h"
#include "base/text.h"
#include "features/head.h"
#include "features/settings.h"

namespace portent {
namespace {

namespace fs = std::filesystem;
using Activation = Head::Activation;
using Pooling = Head::Pooling;

constexpr std::string_view kActivations[] = {"none", "softmax", "sigmoid"};
constexpr std::string_view kPoolings[] = {"none", "mean", "cls", "lasttoken", "max"};

bool HoldsFloats(const TensorSpec& spec) {
  constexpr DType kFloats[] = {DType::kFloat32, DType::kFloat16, DType::kBfloat16, DType::kFloat64};
  return spec.form != Form::kSequence && !spec.optional && std::ranges::contains(kFloats, spec.dtype);
}

// Both are zero if the graph doesn't say.
size_t RankOf(const TensorSpec& spec) { return spec.shape && spec.form == Form::kDense ? spec.shape->size() : 0; }
size_t WidthOf(const TensorSpec& spec) {
  return RankOf(spec) > 0 ? CountElements(ShapeView(*spec.shape).subspan(1)).value_or(0) : 0;
}

Result<size_t> ChooseOutput(const Signature& graph, const Settings& entry) {
  std::string name = "sentence_embedding";
  PORTENT_TRY(entry.Into(name));
  auto found = std::ranges::find(graph.outputs, name, &TensorSpec::name);
  if (found == graph.outputs.end() && !entry) found = std::ranges::find_if(graph.outputs, HoldsFloats);
  if (found != graph.outputs.end() && HoldsFloats(*found)) return found - graph.outputs.begin();
  return entry.Mistake("must name an output of floats; the outputs are {:?}",
                       fmt::join(graph.outputs | std::views::transform(&TensorSpec::name), ", "));
}

// As transformers' pipelines choose, unless sentence-transformers has left word of its own choice.
Activation ActivationOf(const Json& config, size_t scores) {
  for (const Json& named : {Member(Member(config, "sentence_transformers"), "activation_fn"),
                            Member(config, "sbert_ce_default_activation_function")}) {
    if (named.is_string() && named.get<std::string>().ends_with("Identity")) return Activation::kNone;
  }
  const Json& problem = Member(config, "problem_type");
  if (problem == "regression") return Activation::kNone;
  return problem == "multi_label_classification" || scores == 1 ? Activation::kSigmoid : Activation::kSoftmax;
}

Result<Pooling> ReadPooling(const fs::path& folder) {
  constexpr std::string_view kFlags[] = {"", "mean_tokens", "cls_token", "lasttoken", "max_tokens"};
  const Json config = PORTENT_TRY(ReadJsonObject(folder / "1_Pooling/config.json"));
  std::vector<std::string> modes;
  for (const auto& [key, value] : config.items()) {
    constexpr std::string_view kStart = "pooling_mode_";
    if (key.starts_with(kStart) && value == true) modes.push_back(key.substr(kStart.size()));
    if (key == "pooling_mode") modes.push_back(value.is_string() ? value.get<std::string>() : Shown(value));
    if (key == "include_prompt" && value == false) modes.emplace_back("without the prompt");
  }
  for (size_t i = 1; i < std::size(kFlags); ++i) {
    if (modes.size() == 1 && (modes[0] == kFlags[i] || modes[0] == kPoolings[i])) return static_cast<Pooling>(i);
  }
  return Fail(Code::kUnsupported, "1_Pooling/config.json asks for the pooling {}, which is not supported", modes);
}

// Without modules.json, sentence-transformers takes the mean and no more.
Result<void> ReadModules(const fs::path& folder, Head& head) {
  head.pooling = Pooling::kMean;
  if (std::error_code unreadable; !exists(folder / "modules.json", unreadable)) return {};
  const std::string text = PORTENT_TRY(ReadTextFile(folder / "modules.json"));
  for (const Json& step : PORTENT_TRY(ParseJson(text, "modules.json"))) {
    const std::string type = step.at("type");
    if (type.ends_with(".Pooling")) {
      head.pooling = PORTENT_TRY(ReadPooling(folder));
    } else if (type.ends_with(".Normalize")) {
      head.normalizes = true;
    } else if (!type.ends_with(".Transformer")) {
      return Fail(Code::kUnsupported, "modules.json has the step {}; export the model with it, as sentence_embedding",
                  Quoted(type));
    }
  }
  return {};
}

// Returns whether they call for a head.
Result<bool> ReadSideFiles(const TensorSpec& output, bool takes_text, const fs::path& folder, Head& head) {
  const Json config = PORTENT_TRY(ReadJsonObject(folder / "config.json"));
  const bool is_hidden = output.name == "last_hidden_state" || output.name == "token_embeddings";
  head.embeds = output.name == "sentence_embedding" || (takes_text && is_hidden);
  if (head.embeds && is_hidden) PORTENT_TRY(ReadModules(folder, head));
  if (head.embeds) return true;

  const Json& architecture = Member(config, "architectures");
  const bool classifies = output.name == "logits" || Shown(architecture).contains("Classification");
  if (config.empty() || !classifies || RankOf(output) != 2) return false;
  const Json& labels = Member(config, "id2label");
  for (size_t i = 0; i < labels.size(); ++i) head.labels.push_back(labels.at(std::to_string(i)));
  // transformers leaves its default labels out of the file.
  if (labels.empty() && WidthOf(output) == 2) head.labels = {"LABEL_0", "LABEL_1"};
  head.activation = ActivationOf(config, labels.empty() ? WidthOf(output) : labels.size());
  return true;
}

Result<std::vector<std::string>> ReadLabelsFile(const fs::path& file) {
  const Descriptor opened(file, O_RDONLY | O_NONBLOCK);
  if (!opened) return SystemFault("open", file.filename());
  Lines lines(opened.get(), file.filename(), kMiB);
  std::vector<std::string> labels;
  while (const std::optional<std::string_view> line = PORTENT_TRY(lines.Next())) {
    if (const std::string_view label = Trimmed(*line); !label.empty()) labels.emplace_back(label);
  }
  return labels;
}

Result<void> ReadLabels(const Settings& table, const fs::path& folder, Head& head) {
  const Settings entry = table["labels"];
  if (!entry) return {};
  head.labels.clear();
  if (entry.value().is_array()) {
    for (size_t i = 0; i < entry.value().size(); ++i) PORTENT_TRY(entry.Item(i).Into(head.labels.emplace_back()));
  } else if (const std::optional<fs::path> file = LabelsFile(table)) {
    Result<std::vector<std::string>> labels = ReadLabelsFile(folder / *file);
    if (!labels) return entry.Mistake("cannot be read: {}", labels.error().message);
    head.labels = *std::move(labels);
  }
  if (!head.labels.empty()) return {};
  return entry.Mistake("must be a list of labels, or the name of a file in the model's folder with one on each line");
}

Result<void> Override(const Settings& table, const TensorSpec& output, const fs::path& folder, Head& head) {
  PORTENT_TRY(table["pooling"].Into(head.pooling, kPoolings));
  PORTENT_TRY(table["normalize"].Into(head.normalizes));
  PORTENT_TRY(table["activation"].Into(head.activation, kActivations));
  PORTENT_TRY(table["top_k"].Into(head.top_k));
  PORTENT_TRY(ReadLabels(table, folder, head));
  if (table["pooling"] || table["normalize"]) head.embeds = true;
  for (const char* key : {"activation", "top_k", "labels"}) {
    if (head.embeds && table[key]) return table[key].Mistake("is for scores, but this output is an embedding");
  }
  if (head.embeds && RankOf(output) != 0 && (RankOf(output) == 3) != (head.pooling != Pooling::kNone)) {
    return table["pooling"].Mistake("is needed for a vector per token, and only for that; output {} is {}",
                                    Quoted(output.name), Describe(output));
  }
  if (table["pooling"] || table["normalize"]) {
    head.labels.clear();
    head.activation = Activation::kNone;
  }
  return {};
}

}  // namespace

std::optional<fs::path> LabelsFile(const Settings& table) {
  const Settings name = table["labels"];
  if (!name.value().is_string()) return std::nullopt;
  const fs::path file = name.value().get<std::string>();
  return file.is_relative() && !std::ranges::contains(file, "..") ? std::optional(file) : std::nullopt;
}

Result<std::optional<Head>> Head::Load(const Signature& graph, const fs::path& folder, const Settings& table) {
  PORTENT_TRY(table.AllowOnly({"name", "activation", "labels", "top_k", "pooling", "normalize"}));
  const Result<size_t> chosen = ChooseOutput(graph, table["name"]);
  if (!chosen && !table) return std::nullopt;
  const TensorSpec& output = graph.outputs[PORTENT_TRY(chosen)];
  Head head{.index = *chosen, .name = output.name};
  const Result<bool> wanted = ReadingJson("config.json or modules.json", [&] {
    return ReadSideFiles(output, graph.FindInput("input_ids").has_value(), folder, head);
  });
  const bool overruled = table["pooling"] && !wanted && wanted.error().code == Code::kUnsupported;
  if (!overruled && !PORTENT_TRY(wanted) && !table) return std::nullopt;
  if (table) PORTENT_TRY(Override(table, output, folder, head));

  if (head.labels.empty() || WidthOf(output) == 0 || head.labels.size() == WidthOf(output)) return head;
  const std::string amiss =
      fmt::format("has {} labels, but output {} has {} scores", head.labels.size(), Quoted(head.name), WidthOf(output));
  return table["labels"] ? table["labels"].Mistake("{}", amiss) : Fail(Code::kUnsupported, "config.json {}", amiss);
}

std::string Head::Describe() const {
  if (embeds) {
    return fmt::format("an embedding from {}: pooling {}{}", Quoted(name), kPoolings[std::to_underlying(pooling)],
                       normalizes ? ", normalized" : "");
  }
  return fmt::format("scores from {}: activation {}, {} labels{}", Quoted(name),
                     kActivations[std::to_underlying(activation)], labels.size(),
                     top_k > 0 ? fmt::format(", the top {}", top_k) : "");
}

}  // namespace portent

#include "features/pipeline.h"

#include "features/settings.h"

namespace portent {
namespace {

Result<void> LoadSteps(const std::filesystem::path& folder, const Settings& settings, Pipeline& model) {
  if (static_cast<int>(bool(settings["image"])) + bool(settings["text"]) + bool(settings["column"]) > 1) {
    return settings[settings["column"] ? "column" : "text"].Mistake(
        "does not go with the other inputs; keep one of [image], [text] and [[column]]");
  }
  const bool infers = !settings["image"] && !settings["text"] && !settings["column"];
  if (infers || settings["image"]) model.image = PORTENT_TRY(ImageInput::Load(model.graph, folder, settings["image"]));
  if (infers ? !model.image : bool(settings["text"])) {
    model.text = PORTENT_TRY(TextInput::Load(model.graph, folder, settings["text"]));
  }
  if (!model.image && !model.text) model.table = PORTENT_TRY(Table::Load(model.graph, settings["column"], model.key));
  if (model.image || model.text || (model.table && settings["output"])) {
    model.head = PORTENT_TRY(Head::Load(model.graph, folder, settings["output"]));
  } else if (settings["output"]) {
    return settings["output"].Mistake("applies to images, texts and rows, but the model takes only tensors");
  }
  return {};
}

}  // namespace

Result<Pipeline> Pipeline::Load(const Signature& graph, const std::filesystem::path& folder) {
  const Settings settings = PORTENT_TRY(Settings::Read(folder));
  Pipeline model{.graph = graph};
  PORTENT_TRY(settings["key"].Into(model.key));
  for (const std::string_view taken : {"", "label", "labels", "score", "scores", "embedding", "text", "image"}) {
    if (model.key == taken) return settings["key"].Mistake("cannot be {:?}; choose another name", taken);
  }
  const Result<void> loaded = LoadSteps(folder, settings, model);
  if (loaded) return model;
  if (loaded.error().code != Code::kUnsupported) return Fail(Code::kInvalid, "{}", loaded.error().message);
  // Side files that ask too much don't keep the graph from serving, unless portent.toml counts on them.
  for (const char* table : {"image", "text", "output"}) {
    if (settings[table]) return settings[table].Mistake("cannot be used: {}", loaded.error().message);
  }
  return Pipeline{.graph = graph, .obstacle = loaded.error().message, .key = model.key};
}

Result<Batch> Pipeline::Finish(const Batch& inputs, Tensors outputs) const {
  if (!inputs.prepared || !head) return Batch{std::move(outputs), inputs.rows, inputs.whole};
  Batch answer{.rows = inputs.rows, .prepared = true};
  const Tensor* mask = text ? text->MaskIn(inputs.tensors) : nullptr;
  answer.tensors.push_back(PORTENT_TRY(head->Apply(outputs[head->index], inputs.rows, mask)));
  return answer;
}

std::vector<std::string> Pipeline::Describe() const {
  std::vector<std::string> lines;
  if (image) lines.push_back("takes " + image->Describe());
  if (text) lines.push_back("takes " + text->Describe());
  if (table && (table->declared || table->width() > 1)) lines.push_back("takes rows of " + table->Describe());
  if (!obstacle.empty()) lines.push_back("takes only tensors: " + obstacle);
  if (head) lines.push_back("answers with " + head->Describe());
  return lines;
}

std::vector<std::filesystem::path> PipelineFiles(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const char* name :
       {"config.json", "preprocessor_config.json", "tokenizer.json", "tokenizer_config.json", "modules.json",
        "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"}) {
    files.push_back(folder / name);
  }
  if (const Result<Settings> settings = Settings::Read(folder)) {
    if (const auto labels = LabelsFile((*settings)["output"])) files.push_back(folder / *labels);
  }
  return files;
}

}  // namespace portent

#include "catalog/hub/assemble.h"

#include <fstream>
#include <ranges>

#include "base/json_file.h"
#include "catalog/convert/gguf_writer.h"
#include "catalog/hub/names.h"
#include "predict/onnx_external.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

using Paths = std::set<std::string>;

Result<Paths> ShardPaths(Snapshot& snapshot, const std::string& checkpoint) {
  if (checkpoint != kShardIndex) return Paths{checkpoint};
  const Json index = PORTENT_TRY(snapshot.Fetch(checkpoint).and_then(ReadJsonObject));
  return ReadingJson(kShardIndex, [&]() -> Result<Paths> {
    Paths shards;
    for (const Json& shard : index.at("weight_map")) shards.insert(shard.get<std::string>());
    return shards;
  });
}

// Needs the side files fetched. Whatever they rule out is refused before any weights are downloaded.
Result<Assembled> Convert(Snapshot& snapshot, const std::string& checkpoint, Quantization quantization,
                          const Staging& staging, const PullProgress& progress) {
  const ModelConfig model = PORTENT_TRY(ReadModelConfig(snapshot.Folder()));
  PORTENT_TRY(CheckQuantizable(model, quantization));
  const Vocabulary vocabulary = PORTENT_TRY(ReadVocabulary(snapshot.Folder(), model.vocabulary));
  for (const std::string& caveat : model.caveats) progress.note(caveat);
  for (const std::string& caveat : vocabulary.splitting.caveats) progress.note(caveat);

  Assembled result{fmt::format("model-{}.gguf", quantization.name), PORTENT_TRY(ShardPaths(snapshot, checkpoint))};
  std::vector<fs::path> shards;
  shards.reserve(result.sources.size());
  for (const std::string& path : result.sources) shards.push_back(PORTENT_TRY(snapshot.Fetch(path)));
  result.sources.insert(checkpoint);

  StoredTensors stored = PORTENT_TRY(IndexSafetensors(shards));
  const std::vector<Weight> weights = PORTENT_TRY(MatchWeights(model, std::move(stored)));
  const fs::path unquantized = staging.Scratch() / "unquantized.gguf";
  PORTENT_TRY(WriteGguf(unquantized, snapshot.Repository(), model, vocabulary, weights,
                        [&](uint64_t done, uint64_t total) { progress.advance("converting", done, total); }));
  progress.note(fmt::format("quantizing to {}", quantization.name));
  PORTENT_TRY(Quantize(unquantized, staging.Assembly() / result.model, quantization));
  return result;
}

// From each name in the model's folder to its path in the repository.
using Layout = std::map<std::string, std::string>;

Result<Layout> ExternalWeights(Snapshot& snapshot, const std::string& graph, const PullProgress& progress) {
  std::ifstream in(PORTENT_TRY(snapshot.Fetch(graph)), std::ios::binary);
  const Result<Paths> locations = ExternalDataFiles(in);
  // The bytes are the ones that the hub lists. Whether they make a model is for the runtime to say.
  if (!locations) {
    progress.note(fmt::format("cannot look for external weights in {:?}: {}", graph, locations.error().message));
    return {};
  }
  Layout layout;
  for (const std::string& location : *locations) {
    const std::string name = fs::path(location).lexically_normal();
    if (!IsContainedPath(name) || name.ends_with(".onnx") || name.ends_with(".gguf") ||
        name.ends_with("portent.toml")) {
      return Fail(Code::kRejected, "{:?} keeps its weights at the unsafe path {:?}", graph, location);
    }
    layout[name] = fs::path(graph).parent_path() / name;
  }
  return layout;
}

Result<void> FetchAll(Snapshot& snapshot, const Layout& layout) {
  for (const std::string& path : layout | std::views::values) PORTENT_TRY(snapshot.Fetch(path));
  return {};
}

}  // namespace

Result<Assembled> Assemble(Snapshot& snapshot, const Choice& choice, Quantization quantization, const Staging& staging,
                           const PullProgress& progress) {
  Layout layout = ChooseSideFiles(snapshot.Files(), choice.path);
  PORTENT_TRY(FetchAll(snapshot, layout));
  Assembled result;
  if (choice.format == ModelFormat::kSafetensors) {
    result = PORTENT_TRY(Convert(snapshot, choice.path, quantization, staging, progress));
  } else {
    result.model = fs::path(choice.path).filename();
    layout[result.model] = choice.path;
    if (choice.format == ModelFormat::kOnnx) {
      layout.merge(PORTENT_TRY(ExternalWeights(snapshot, choice.path, progress)));
    }
    PORTENT_TRY(FetchAll(snapshot, layout));
  }
  // Nothing moves until everything is here, so that an interrupted pull finds its downloads again.
  for (const auto& [name, path] : layout) {
    const fs::path file = staging.Assembly() / name;
    fs::create_directories(file.parent_path());
    fs::rename(snapshot.Folder() / path, file);
    result.sources.insert(path);
  }
  return result;
}

}  // namespace portent

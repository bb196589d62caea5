#include "catalog/hub/pooling_files.h"

#include "base/json_file.h"
#include "catalog/hub/pull.h"

namespace portent {

namespace fs = std::filesystem;

Result<void> BorrowPoolingFiles(HubConnection& hub, const std::string& repository, const Staging& staging,
                                const PullProgress& progress) {
  const Json config = ReadJsonObject(staging.Assembly() / "config.json").value_or(Json::object());
  const std::string original = Member(config, "_name_or_path").is_string() ? config.at("_name_or_path") : "";
  if (exists(staging.Assembly() / "modules.json") || original == repository || !CheckRepositoryName(original) ||
      fs::path(original).filename() != fs::path(repository).filename()) {
    return {};
  }
  const Result<Revision> revision = LatestRevision(hub, original);
  if (!revision) {
    if (IsOutage(revision.error())) return std::unexpected(revision.error());
    progress.note(
        fmt::format("cannot see how the original, {}, pools its vectors: {}", original, revision.error().message));
    return {};
  }
  Snapshot snapshot(hub, *revision, PORTENT_TRY(ListFiles(hub, *revision)), staging.Scratch() / "original", progress);
  if (!snapshot.Files().contains("modules.json")) return {};
  progress.note(fmt::format("taking the sentence-transformers files from the original, {}", original));
  for (const char* name :
       {"modules.json", "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"}) {
    if (!snapshot.Files().contains(name)) continue;
    const fs::path file = staging.Assembly() / name;
    create_directories(file.parent_path());
    fs::rename(PORTENT_TRY(snapshot.Fetch(name)), file);
  }
  return {};
}

}  // namespace portent

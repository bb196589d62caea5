#include "catalog/served_folder.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

namespace portent {

Result<void> ServedFolder::Look() {
  const std::lock_guard lock(mutex_);
  const auto now = Clock::now();
  std::set<ModelName> present;
  for (const auto& [model, version, file] : PORTENT_TRY(FindModels(path_))) {
    const ModelName& name = *present.insert({project_, model, version}).first;
    Seen& seen = seen_[name];
    if (seen.file && *seen.file == file && seen.stamp.IsCurrent() && catalog_.Has(name)) continue;
    seen = {file, file ? Stamp(*file) : Stamp(), now};
    catalog_.Announce(name, Source::kFolder, file);
  }
  for (auto& [name, seen] : seen_) {
    if (seen.file && !present.contains(name)) seen = {.changed = now};
  }
  return {};
}

void ServedFolder::Apply(Clock::duration quiet, const std::stop_token& stop, std::string_view only_model) {
  const std::lock_guard lock(mutex_);
  const auto is_due = [&, latest = Clock::now() - quiet](const ModelName& name, const Seen& seen) {
    return seen.changed <= latest && (only_model.empty() || name.model == only_model);
  };
  std::vector<std::pair<size_t, ModelName>> due;
  for (const auto& [name, seen] : seen_) {
    if (seen.file && !seen.applied && is_due(name, seen)) due.emplace_back(seen.stamp.bytes(), name);
  }
  std::ranges::sort(due);

  for (const auto& [size, name] : due) {
    Seen& seen = seen_[name];
    if (stop.stop_requested()) return;
    if (!*seen.file) {
      spdlog::error("{} failed to load: {:?}", name, seen.file->error().message);
      seen.applied = true;
    } else if (seen.stamp.IsCurrent()) {
      const Result<void> loaded = catalog_.Load(name, Catalog::Need::kChecked, stop);
      seen.applied = loaded || loaded.error().code != Code::kBusy;
      catalog_.ReleaseIdle();
    }
  }

  // A version that has gone serves on while another of its model is on the way.
  std::set<std::string> arriving;
  for (const auto& [name, seen] : seen_) {
    if (seen.file && !seen.applied) arriving.insert(name.model);
  }
  std::erase_if(seen_, [&](const auto& entry) {
    const auto& [name, seen] = entry;
    if (seen.file || !is_due(name, seen) || arriving.contains(name.model)) return false;
    spdlog::info("{} has left the folder", name);
    catalog_.Remove(name, Source::kFolder);
    return true;
  });
}

}  // namespace portent

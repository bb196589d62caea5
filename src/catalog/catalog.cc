// Which version a name leads to. catalog_memory.cc has the loading and freeing.
#include "catalog/catalog.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/spelling.h"

namespace portent {
namespace {

constexpr size_t kMostNamesListed = 20;

std::string ListNames(auto&& names) {
  if (std::ranges::empty(names)) return "there are none";
  const auto shown = names | std::views::take(kMostNamesListed) | std::ranges::to<std::vector>();
  return fmt::format("there are {:?}{}", fmt::join(shown, ", "),
                     std::cmp_greater(std::ranges::distance(names), kMostNamesListed) ? " and more" : "");
}

std::unexpected<Error> NoSuchVersion(const ModelName& name, const auto& versions) {
  return Fail(Code::kNotFound, "model {} has no version {}; {}", Quoted(name.model), Quoted(name.version),
              ListNames(versions | std::views::keys));
}

}  // namespace

const VersionStatus* ModelStatus::Find(std::string_view version) const {
  const auto found = std::ranges::find_if(versions, [&](const VersionStatus& one) {
    return version.empty() ? one.is_default : one.name.version == version;
  });
  return found == versions.end() ? nullptr : &*found;
}

Result<const Catalog::Entry*> Catalog::FindEntry(const ModelName& name) const {
  for (const std::string* part : {&name.project, &name.model, &name.version}) {
    if (part->contains("..") && std::ranges::contains(std::filesystem::path(*part), "..")) {
      return Fail(Code::kInvalid, R"({} leads out of a folder with ".."; give a name, not a path)", Quoted(*part));
    }
  }
  const auto project = projects_.find(name.project);
  if (project == projects_.end()) {
    if (name.project == options_.project) {
      return Fail(Code::kNotFound, "there is no model {}, nor any other", Quoted(name.model));
    }
    return Fail(Code::kNotFound, "there is no project {}; the served folder is {}", Quoted(name.project),
                Quoted(options_.project));
  }
  const auto& models = project->second;
  if (const auto found = models.find(name.model); found != models.end() && found->second.exists()) {
    return &found->second;
  }
  const auto existing = models | std::views::filter([](const auto& model) { return model.second.exists(); }) |
                        std::views::keys | std::ranges::to<std::vector>();
  return Fail(Code::kNotFound, "there is no model {}; {}{}", Quoted(name.model), ListNames(existing),
              DidYouMean(name.model, existing));
}

Catalog::Versions::const_iterator Catalog::DefaultOf(const Entry& entry) const {
  const Versions& versions = entry.versions;
  if (!entry.choices.default_version.empty()) {
    if (const auto chosen = versions.find(entry.choices.default_version); chosen != versions.end()) return chosen;
  }
  auto highest = versions.end();
  for (auto candidate = versions.end(); candidate != versions.begin();) {
    const Version& version = *(--candidate)->second;
    if (version.source != Source::kFolder) continue;
    if (version.ready || (!started_ && !version.failure)) return candidate;
    if (highest == versions.end()) highest = candidate;
  }
  return highest;
}

Result<Catalog::Versions::const_iterator> Catalog::Resolve(const ModelName& name) const {
  const Entry& entry = *PORTENT_TRY(FindEntry(name));
  const auto found = name.version.empty() ? DefaultOf(entry) : entry.versions.find(name.version);
  if (found == entry.versions.end()) {
    if (!name.version.empty()) return NoSuchVersion(name, entry.versions);
    return Fail(Code::kNotNow, "{} has no default version; create a version, or set one as the default", name);
  }
  if (entry.choices.unloaded) {
    return Fail(Code::kUnavailable, "{} was unloaded; load it with POST /v2/repository/models/MODEL/load", name);
  }
  const Version& version = *found->second;
  if (version.ready) return found;
  if (version.failure) return std::unexpected(*version.failure);
  return Fail(Code::kUnavailable, "{} is still loading; try again shortly", name);
}

ModelStatus Catalog::StatusOf(const ModelName& model, const Entry& entry) const {
  using State = VersionStatus::State;
  const auto to_calendar = [](Clock::time_point time) {
    return std::time(nullptr) - duration_cast<std::chrono::seconds>(Clock::now() - time).count();
  };
  ModelStatus status{model.WithVersion(""), entry.choices.unloaded};
  const auto chosen = DefaultOf(entry);
  for (const auto& [name, version] : entry.versions) {
    status.versions.push_back({
        .name = model.WithVersion(name),
        .source = version->source,
        .state = version->ready     ? State::kReady
                 : version->failure ? State::kFailed
                                    : State::kLoading,
        .error = version->failure ? version->failure->message : "",
        .file = version->file && *version->file ? std::optional(**version->file) : std::nullopt,
        .is_default = chosen != entry.versions.end() && chosen->second == version,
        .in_memory = version->pin != nullptr,
        .last_use = version->last_use.transform(to_calendar),
        .metrics = version->metrics,
    });
  }
  return status;
}

Result<ModelStatus> Catalog::Status(const ModelName& name) const {
  const std::lock_guard lock(mutex_);
  const Entry& entry = *PORTENT_TRY(FindEntry(name));
  if (!name.version.empty() && !entry.versions.contains(name.version)) return NoSuchVersion(name, entry.versions);
  return StatusOf(name, entry);
}

Result<std::string> Catalog::SoleModel(std::string_view preferred) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string_view> names;
  if (const auto project = projects_.find(options_.project); project != projects_.end()) {
    for (const auto& [name, entry] : project->second) {
      if (entry.exists()) names.push_back(name);
    }
  }
  if (std::ranges::contains(names, preferred)) return std::string(preferred);
  if (names.size() == 1) return std::string(names[0]);
  return Fail(Code::kUnavailable, "there are {} models; serve one, or name one in AIP_MODEL_NAME", names.size());
}

bool Catalog::Has(const ModelName& version) const {
  const std::lock_guard lock(mutex_);
  const auto entry = FindEntry(version);
  return entry && (*entry)->versions.contains(version.version);
}

std::vector<ModelStatus> Catalog::List(std::optional<std::string_view> project) const {
  const std::lock_guard lock(mutex_);
  std::vector<ModelStatus> all;
  for (const auto& [project_name, models] : projects_) {
    if (project && project != project_name) continue;
    for (const auto& [name, entry] : models) {
      if (entry.exists()) all.push_back(StatusOf({project_name, name}, entry));
    }
  }
  return all;
}

void Catalog::Announce(const ModelName& name, Source source, std::optional<Result<ModelFile>> file) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Version>& version = projects_[name.project][name.model].versions[name.version];
  if (version && version->source == Source::kApi && source == Source::kFolder) return;
  if (!version || version->source != source) {
    version = std::make_shared<Version>(source, options_.metrics ? std::make_shared<ModelMetrics>() : nullptr);
  }
  version->failure.reset();
  if (file && !*file) {
    version->failure = Fail(Code::kUnavailable, "{} failed to load: {}", name, file->error().message).error();
    if (version->pin) return;
    version->ready = false;
  }
  version->file = std::move(file);
}

void Catalog::Remove(const ModelName& name, Source source) {
  const std::lock_guard lock(mutex_);
  Versions& versions = projects_[name.project][name.model].versions;
  if (const auto found = versions.find(name.version); found != versions.end() && found->second->source == source) {
    versions.erase(found);
  }
}

void Catalog::Choose(const ModelName& model, ModelChoices choices) {
  const std::lock_guard lock(mutex_);
  Entry& entry = projects_[model.project][model.model];
  if (const auto replaced = DefaultOf(entry);
      replaced != entry.versions.end() && choices.default_version != entry.choices.default_version) {
    replaced->second->keep_by_name = {};
  }
  entry.choices = std::move(choices);
  if (!entry.choices.unloaded) return;
  for (const auto& version : entry.versions | std::views::values) version->pin = nullptr;
}

}  // namespace portent

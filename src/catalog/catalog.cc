#include "catalog/catalog.h"

#include <fmt/ranges.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "catalog/trial_load.h"

namespace portent {
namespace {

constexpr size_t kMostNamesListed = 20;

std::string ListNames(const auto& map) {
  if (map.empty()) return "there are none";
  return fmt::format("there are {:?}{}", fmt::join(map | std::views::keys | std::views::take(kMostNamesListed), ", "),
                     map.size() > kMostNamesListed ? " and more" : "");
}

Result<Model> TryAndLoad(const ModelFile& file, const LoadOptions& options,
                         const std::filesystem::path& trial_program) {
  if (file.kind == ModelKind::kLanguage && !trial_program.empty()) {
    PORTENT_TRY(TryInChildProcess(trial_program, file.path));
  }
  return LoadModel(file, options);
}

}  // namespace

Catalog::Catalog(std::vector<FoundVersion> found) {
  for (FoundVersion& entry : found) models_[entry.model][entry.version].file = std::move(entry.file);
}

void Catalog::LoadAll(const LoadOptions& options, const std::filesystem::path& trial_program,
                      const std::stop_token& stop) {
  struct Pending {
    uintmax_t size;
    std::string label;
    Version* version;
  };
  std::vector<Pending> pending;
  for (auto& [model, versions] : models_) {
    for (auto& [name, version] : versions) {
      std::error_code unreadable;
      const uintmax_t size = version.file ? std::filesystem::file_size(version.file->path, unreadable) : 0;
      pending.push_back({size, fmt::format("model {} version {}", Quoted(model), Quoted(name)), &version});
    }
  }
  std::ranges::stable_sort(pending, {}, &Pending::size);

  for (const auto& [size, label, version] : pending) {
    if (stop.stop_requested()) return;
    const auto start = Clock::now();
    Result<Model> outcome =
        version->file.and_then([&](const ModelFile& file) { return TryAndLoad(file, options, trial_program); });
    if (outcome) {
      const std::chrono::duration<double, std::milli> took = Clock::now() - start;
      spdlog::info("{} loaded in {:.0f} ms; {}", label, took.count(), fmt::join(Describe(*outcome), "; "));
    } else {
      spdlog::error("{} failed to load: {:?}", label, outcome.error().message);
      const Code code = ToLoadModelResult(outcome.error()) ? outcome.error().code : Code::kUnavailable;
      outcome = Fail(code, "{} failed to load: {}", label, outcome.error().message);
    }
    const std::lock_guard lock(mutex_);
    version->outcome = std::move(outcome);
  }
  malloc_trim(0);  // Loading frees tens of megabytes of metadata, which malloc would keep.
  loaded_ = true;
}

std::vector<std::string> Catalog::Names(ModelKind kind) const {
  std::vector<std::string> names;
  const auto is_of_kind = [&](const Version& version) { return version.file && version.file->kind == kind; };
  for (const auto& [name, versions] : models_) {
    if (std::ranges::any_of(versions | std::views::values, is_of_kind)) names.push_back(name);
  }
  return names;
}

Result<Model> Catalog::Find(std::string_view model, std::string_view version) const {
  const auto found = models_.find(model);
  if (found == models_.end()) {
    return Fail(Code::kNotFound, "there is no model {}; {}", Quoted(model), ListNames(models_));
  }
  const Versions& versions = found->second;

  const std::lock_guard lock(mutex_);
  const Version* chosen = &versions.rbegin()->second;
  if (version.empty()) {
    for (const Version& candidate : versions | std::views::values) {
      if (!candidate.outcome || candidate.outcome->has_value()) chosen = &candidate;
    }
  } else if (const auto named = versions.find(std::string(version)); named != versions.end()) {
    chosen = &named->second;
  } else {
    return Fail(Code::kNotFound, "model {} has no version {}; {}", Quoted(model), Quoted(version), ListNames(versions));
  }
  if (!chosen->outcome) return Fail(Code::kUnavailable, "model {} is still loading; try again shortly", Quoted(model));
  return *chosen->outcome;
}

}  // namespace portent

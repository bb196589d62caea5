#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <stop_token>

#include "catalog/model.h"

namespace portent {

// The models that are served, each version loading, ready or failed. Any thread may use it.
class Catalog {
 public:
  explicit Catalog(std::vector<FoundVersion> found);

  // Loads every version, the smallest files first; each serves as soon as it is ready. If `trial_program` is given,
  // GGUF files are tried in a child process first.
  void LoadAll(const LoadOptions& options, const std::filesystem::path& trial_program, const std::stop_token& stop);

  [[nodiscard]] bool loaded() const { return loaded_; }

  [[nodiscard]] std::vector<std::string> Names(ModelKind kind) const;

  // With no version named, the highest that isn't broken.
  [[nodiscard]] Result<Model> Find(std::string_view model, std::string_view version) const;

 private:
  struct Version {
    Result<ModelFile> file;
    std::optional<Result<Model>> outcome;  // Empty until it has been loaded.
  };
  using Versions = std::map<std::string, Version, VersionOrder>;

  mutable std::mutex mutex_;  // For the outcomes; the rest is fixed.
  std::map<std::string, Versions, std::less<>> models_;
  std::atomic<bool> loaded_ = false;
};

}  // namespace portent

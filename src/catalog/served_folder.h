#pragma once

#include <stop_token>

#include "catalog/catalog.h"

namespace portent {

// Keeps the catalog in step with a folder of models, or one model file. It looks rather than listens, which also
// works on network file systems and through symbolic links. Any thread may use it.
class ServedFolder {
 public:
  ServedFolder(Catalog& catalog, std::string project, std::filesystem::path path)
      : catalog_(catalog), project_(std::move(project)), path_(std::move(path)) {}

  // Notes what has come, changed or gone.
  Result<void> Look();

  // Acts on the changes that are at least `quiet` old: loads, smallest first, and then removes.
  void Apply(Clock::duration quiet, const std::stop_token& stop, std::string_view only_model = {});

 private:
  struct Seen {
    std::optional<Result<ModelFile>> file;  // Empty if it has gone.
    Stamp stamp;
    Clock::time_point changed;
    bool applied = false;
  };

  Catalog& catalog_;
  const std::string project_;
  const std::filesystem::path path_;
  std::mutex mutex_;
  std::map<ModelName, Seen> seen_;
};

}  // namespace portent

#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"
#include "catalog/hub/http.h"
#include "catalog/hub/progress.h"

namespace portent {

struct PullRequest {
  std::string repository;  // ORG/REPO.
  std::filesystem::path into;
  std::string name;      // Empty for the repository's own.
  std::string file;      // Empty to let the pull choose.
  std::string quantize;  // Empty for the default.
};

Result<void> CheckRepositoryName(std::string_view repository);

// Makes `into`/`name` hold the repository's latest model, and returns that folder. Blocks until it is done.
// The folder changes in one step or not at all, and what the user put in it stays. Other threads and processes may
// pull at the same time. When the hub is out of reach, a model that is already there counts as success.
Result<std::filesystem::path> Pull(const PullRequest& request, const HubSettings& settings,
                                   const PullProgress& progress);

}  // namespace portent

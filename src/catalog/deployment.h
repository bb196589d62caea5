#pragma once

#include <stop_token>

#include "catalog/layout.h"

namespace portent {

// Where the files of a new version may come from.
struct DeploymentRoots {
  std::vector<std::filesystem::path> allowed;  // A relative deploymentUri starts at the first.
  std::filesystem::path copies;                // Off limits even inside an allowed root: it has other projects' models.
};

// The quick part: whether `uri` is hf://ORG/REPO, or a folder under a root that holds one model.
Result<void> CheckDeploymentUri(std::string_view uri, const DeploymentRoots& roots);

// Copies or downloads it into `folder`, which is on the disk when this returns. A download resumes.
Result<ModelFile> CopyDeployment(std::string_view uri, const DeploymentRoots& roots,
                                 const std::filesystem::path& folder, const std::stop_token& stop);

// The model that CopyDeployment left in `folder`.
Result<ModelFile> FindDeployed(const std::filesystem::path& folder);

}  // namespace portent

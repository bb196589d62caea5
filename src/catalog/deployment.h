#pragma once

#include <stop_token>

#include "catalog/layout.h"
#include "catalog/roots.h"

namespace portent {

// The one model in the folder that `uri` names, which is the caller's `field`.
Result<ModelFile> FindModelUnder(const Roots& roots, std::string_view field, std::string_view uri);

// The quick part: whether `uri` is hf://ORG/REPO, or a folder under a root that holds one model.
Result<void> CheckDeploymentUri(std::string_view uri, const Roots& roots);

// Copies or downloads it into `folder`, which is on the disk when this returns. A download resumes.
Result<ModelFile> CopyDeployment(std::string_view uri, const Roots& roots, const std::filesystem::path& folder,
                                 const std::stop_token& stop);

// The model that CopyDeployment left in `folder`.
Result<ModelFile> FindDeployed(const std::filesystem::path& folder);

}  // namespace portent

#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "base/error.h"
#include "catalog/hub/choice.h"
#include "catalog/hub/snapshot.h"
#include "catalog/hub/staging.h"

namespace portent {

struct Assembled {
  std::string model;              // The name of the model's file.
  std::set<std::string> sources;  // The paths in the repository that went into the folder.
};

// Downloads the chosen model and its side files, converts it to `quantization` if it is a checkpoint, and leaves the
// result in the staging's assembly.
Result<Assembled> Assemble(Snapshot& snapshot, const Choice& choice, Quantization quantization, const Staging& staging,
                           const PullProgress& progress);

}  // namespace portent

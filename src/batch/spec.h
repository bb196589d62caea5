#pragma once

#include "base/json_file.h"
#include "catalog/model.h"
#include "catalog/roots.h"
#include "formats/batch_settings.h"

namespace portent {

// A job, or one shard of it, as the command line or the server asks for it.
struct BatchSpec {
  std::string model_name;  // As the user gave it.
  ModelFile model;
  std::string model_digest;  // If not empty, what the model's files must come to.

  std::vector<std::string> inputs;  // Patterns.
  std::filesystem::path output;
  BatchSettings settings;
  size_t shard = 0;
  size_t shards = 1;

  std::optional<Roots> roots;  // If given, no file outside them is touched.
  // An unfinished job in `output` goes on with the files that it began with, even if more match now.
  bool keeps_inputs = true;
};

struct BatchCounts {
  uint64_t predictions = 0;
  uint64_t errors = 0;
  uint64_t truncated = 0;

  bool operator==(const BatchCounts&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchCounts, predictions, errors, truncated)

// Where a piece of the input starts.
struct InputPosition {
  size_t file = 0;
  uint64_t offset = 0;

  auto operator<=>(const InputPosition&) const = default;
};

}  // namespace portent

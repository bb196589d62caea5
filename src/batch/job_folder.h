#pragma once

#include "batch/inputs.h"

// An output folder belongs to one job, which its prediction.job describes.
namespace portent {

inline constexpr int kBatchFormat = 1;  // Of prediction.job and prediction.progress-*.

using Note = std::function<void(std::string_view)>;

// As in DIR/prediction.results-00002-of-00008.
std::filesystem::path ShardFile(const std::filesystem::path& folder, std::string_view kind, size_t shard,
                                size_t shards);

bool IsJobOutput(const std::filesystem::path& file, const std::filesystem::path& folder);

// The model that an unfinished job in the output folder began with, if its name now leads to another file.
std::optional<ModelFile> PinnedModel(const BatchSpec& spec);

// Makes the folder this job's, unless it is another's, and waits until no other process has this shard. The lock lasts
// as long as what is returned. Takes from `inputs` any that were not there when the job began.
Result<Descriptor> ClaimShard(const BatchSpec& spec, std::vector<InputFile>& inputs, const Note& note);

// False if there is nothing of that name. A link or a pipe is an error, since it could lead anywhere, or never end.
Result<bool> IsStored(const std::filesystem::path& file);

// Refuses a stored document that is damaged, or from a later release.
Result<Json> ParseStored(std::string_view text, const std::filesystem::path& file);

}  // namespace portent

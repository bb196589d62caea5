#pragma once

#include <filesystem>
#include <memory>

#include "decoder/decoder.h"

namespace portent {

// Our forward pass, for the architectures in weights.cc and the types in weight_format.h. A token's logits do not
// depend on what else is in its step, on how its prompt was sliced or on the number of threads.
// Fails with kRejected, and the reason, for a sound file that it doesn't implement.
Result<std::unique_ptr<Decoder>> LoadCpuDecoder(const std::filesystem::path& file, const DecoderOptions& options);

}  // namespace portent

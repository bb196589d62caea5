#pragma once

#include <filesystem>
#include <memory>

#include "decoder/decoder.h"

namespace portent {

// Our own decoder if it implements everything in the GGUF file, and libllama's otherwise. The decoder's name says why.
Result<std::unique_ptr<Decoder>> LoadDecoder(const std::filesystem::path& file, const DecoderOptions& options);

}  // namespace portent

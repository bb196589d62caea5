#pragma once

#include <filesystem>
#include <memory>

#include "decoder/decoder.h"

namespace portent {

// On the CPU, our own decoder if it implements everything in the GGUF file. Otherwise libllama's, whose name says why.
Result<std::unique_ptr<Decoder>> LoadDecoder(const std::filesystem::path& file, const DecoderOptions& options);

}  // namespace portent

#pragma once

#include <filesystem>
#include <memory>

#include "decoder/decoder.h"

namespace portent {

Result<std::unique_ptr<Decoder>> LoadLlamaDecoder(const std::filesystem::path& file, const DecoderOptions& options,
                                                  std::string name = "libllama");

}  // namespace portent

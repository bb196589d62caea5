#pragma once

#include <ggml-backend.h>

#include <filesystem>
#include <memory>

#include "decoder/decoder.h"

namespace portent {

Result<std::unique_ptr<Decoder>> LoadLlamaDecoder(const std::filesystem::path& file, const DecoderOptions& options,
                                                  std::string name = "libllama", ggml_backend_dev_t gpu = nullptr);

}  // namespace portent

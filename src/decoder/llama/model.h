#pragma once

#include <llama-cpp.h>

#include <filesystem>

#include "base/error.h"

namespace portent {

enum class ModelParts { kVocabulary, kEverything };

Result<llama_model_ptr> LoadLlamaModel(const std::filesystem::path& file, ModelParts parts,
                                       ggml_backend_dev_t gpu = nullptr);

}  // namespace portent

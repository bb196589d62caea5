#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "base/error.h"
#include "catalog/convert/model_config.h"
#include "catalog/convert/vocabulary.h"
#include "catalog/convert/weights.h"

namespace portent {

// Writes a GGUF at the checkpoint's own precision, holding one tensor in memory at a time.
// `written` is told how many bytes of weights are done, and of how many.
Result<void> WriteGguf(const std::filesystem::path& file, const std::string& name, const ModelConfig& model,
                       const Vocabulary& vocabulary, std::span<const Weight> weights,
                       const std::function<void(uint64_t done, uint64_t total)>& written);

}  // namespace portent

#pragma once

#include <llama.h>

#include <array>
#include <filesystem>
#include <string_view>

#include "base/error.h"
#include "catalog/convert/model_config.h"

namespace portent {

struct Quantization {
  std::string_view name;  // In lower case.
  llama_ftype type;
};

inline constexpr Quantization kDefaultQuantization{"q8_0", LLAMA_FTYPE_MOSTLY_Q8_0};

// In the order of preference among a repository's ready-made GGUF files.
inline constexpr std::array<Quantization, 9> kQuantizations{{
    {"q4_k_m", LLAMA_FTYPE_MOSTLY_Q4_K_M},
    kDefaultQuantization,
    {"q5_k_m", LLAMA_FTYPE_MOSTLY_Q5_K_M},
    {"q6_k", LLAMA_FTYPE_MOSTLY_Q6_K},
    {"q5_0", LLAMA_FTYPE_MOSTLY_Q5_0},
    {"q4_0", LLAMA_FTYPE_MOSTLY_Q4_0},
    {"f16", LLAMA_FTYPE_MOSTLY_F16},
    {"bf16", LLAMA_FTYPE_MOSTLY_BF16},
    {"f32", LLAMA_FTYPE_ALL_F32},
}};

// Takes the name in any case.
Result<Quantization> FindQuantization(std::string_view name);

// Fails if the model's rows cannot be cut into the blocks that quantized types are made of.
Result<void> CheckQuantizable(const ModelConfig& model, Quantization quantization);

// Rewrites the GGUF `from`, whose weights are floating point, as the new file `to`.
Result<void> Quantize(const std::filesystem::path& from, const std::filesystem::path& to, Quantization quantization);

}  // namespace portent

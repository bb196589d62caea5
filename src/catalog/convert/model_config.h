#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// A Llama-like network, as its config.json describes it.
struct ModelConfig {
  std::string architecture;  // GGUF's name for it.
  uint32_t vocabulary = 0;
  uint32_t context = 0;
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t feed_forward = 0;
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_size = 0;
  float norm_epsilon = 0;

  float rope_base = 0;
  float rope_linear_factor = 1;
  std::vector<float> rope_divisors;  // One for each frequency under Llama 3's scaling; otherwise none.
  bool rope_pairs_adjacent = false;  // libllama rotates elements 2i and 2i+1 together, not i and i + head_size/2.

  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool feed_forward_bias = false;
  bool qk_norm = false;

  std::vector<std::string> caveats;  // What the user should be told about the result.
};

// Succeeds if the config.json in `folder` names a class of model that the converter knows.
Result<void> CheckArchitecture(const std::filesystem::path& folder);

// Refuses, by name, any setting whose effect the GGUF would lack.
Result<ModelConfig> ReadModelConfig(const std::filesystem::path& folder);

}  // namespace portent

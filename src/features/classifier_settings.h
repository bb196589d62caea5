#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// What the Hugging Face side files of a text classifier say about it.
struct ClassifierSettings {
  std::vector<std::string> labels;  // Empty if they aren't named.
  bool multi_label = false;         // Each label is a question of its own, rather than one of a set.
  size_t max_tokens = 0;
  int32_t padding_id = 0;

  static Result<ClassifierSettings> Read(const std::filesystem::path& folder);

  // A sigmoid for each of several labels or for a lone one, and otherwise a softmax.
  [[nodiscard]] std::vector<float> Probabilities(std::span<const float> logits) const;
};

}  // namespace portent

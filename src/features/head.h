#pragma once

#include <filesystem>

#include "base/error.h"
#include "tensor/signature.h"

namespace portent {

class Settings;

// What is made of one of a model's outputs: scores with labels, or an embedding.
struct Head {
  enum class Activation { kNone, kSoftmax, kSigmoid };
  enum class Pooling { kNone, kMean, kFirst, kLast, kMax };

  size_t index = 0;  // Among the model's outputs.
  std::string name;
  bool embeds = false;
  Pooling pooling = Pooling::kNone;
  bool normalizes = false;
  Activation activation = Activation::kNone;
  std::vector<std::string> labels;
  size_t top_k = 0;  // Zero for all the scores, in the model's order.

  // From config.json, sentence-transformers' files and the [output] table. Empty if none of them asks for anything.
  static Result<std::optional<Head>> Load(const Signature& graph, const std::filesystem::path& folder,
                                          const Settings& table);

  // A row of floats for each of `rows`. `mask` tells a text's tokens from its padding, and may be null.
  [[nodiscard]] Result<Tensor> Apply(const Tensor& output, size_t rows, const Tensor* mask) const;

  [[nodiscard]] std::string Describe() const;
};

// The file that the table names for the labels, if it names one.
std::optional<std::filesystem::path> LabelsFile(const Settings& table);

}  // namespace portent

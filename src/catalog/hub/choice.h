#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "catalog/convert/quantize.h"
#include "catalog/hub/repository.h"

namespace portent {

inline constexpr std::string_view kShardIndex = "model.safetensors.index.json";

enum class ModelFormat { kGguf, kSafetensors, kOnnx };

struct Choice {
  ModelFormat format;
  std::string path;  // The model's file, or the index of its shards.
};

// The path of the repository's safetensors checkpoint, if it has one.
std::optional<std::string> FindCheckpoint(const Listing& files);

// Picks `file` if it is not empty; then a GGUF, the checkpoint, or an ONNX file, in that order.
// `convertible` says whether the checkpoint, if there is one, is of an architecture that can be converted.
Result<Choice> ChooseModel(const Listing& files, const std::string& file, std::optional<Quantization> quantization,
                           const Result<void>& convertible);

// The side files that go with the model at `model_path`: from each name in the model's folder to its path in the
// repository. One beside the model wins over one at the top.
std::map<std::string, std::string> ChooseSideFiles(const Listing& files, const std::string& model_path);

}  // namespace portent

#pragma once

#include <ggml.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// Where one tensor's bytes lie. They are all inside the file, and as many as the shape needs.
struct StoredTensor {
  std::filesystem::path file;
  ggml_type type = GGML_TYPE_F32;  // F32, F16 or BF16.
  std::vector<int64_t> shape;      // Outermost first.
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Reads and checks the headers of a checkpoint's safetensors files. It reads no weights.
Result<StoredTensors> IndexSafetensors(std::span<const std::filesystem::path> shards);

Result<std::vector<char>> ReadTensor(const StoredTensor& tensor);

}  // namespace portent

#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "catalog/convert/model_config.h"
#include "catalog/convert/safetensors.h"

namespace portent {

// One tensor of the GGUF, and where it comes from.
struct Weight {
  std::string name;
  StoredTensor source;
  int64_t rotary_rows = 0;  // If not zero, the rows of each head, whose two halves are to be interleaved.

  // Matrices keep their precision until they are quantized; libllama wants vectors in F32.
  [[nodiscard]] ggml_type Type() const { return source.shape.size() == 1 ? GGML_TYPE_F32 : source.type; }
};

// Fails unless `stored` is exactly the tensors that `model` needs, in the right shapes.
Result<std::vector<Weight>> MatchWeights(const ModelConfig& model, StoredTensors stored);

// The bytes that go into the GGUF.
Result<std::vector<char>> LoadWeight(const Weight& weight);

}  // namespace portent

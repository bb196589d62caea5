#pragma once

#include "formats/codec.h"

namespace portent {

// OpenAI's /v1/embeddings, whose body names the model.
struct EmbeddingsCall {
  std::string model;
  std::unique_ptr<Codec> codec;
};
Result<EmbeddingsCall> DecodeEmbeddingsCall(const Bytes& body, const Limits& limits);

}  // namespace portent

#pragma once

#include "base/error.h"
#include "base/limits.h"
#include "tensor/signature.h"

namespace portent {

// How the caller wants the outputs written.
struct EdgeReplyStyle {
  bool raw = false;    // outputType "raw" rather than "json".
  bool named = false;  // outputFormat "namedObject" rather than "orderedArray".
};

struct EdgeRequest {
  Tensors inputs;
  EdgeReplyStyle reply;
};

// Reads a message in the Edge AI Manager tensor format, and gives each input the shape that the model needs.
Result<EdgeRequest> DecodeEdgeRequest(const Bytes& body, const Signature& model, const Limits& limits);

Bytes EncodeEdgeReply(const Tensors& outputs, const Signature& model, EdgeReplyStyle style);

}  // namespace portent

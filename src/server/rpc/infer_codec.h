#pragma once

#include <inference.pb.h>

#include "formats/codec.h"

namespace portent {

// The Open Inference Protocol's gRPC form. The reply is a ModelInferResponse, or one inside a ModelStreamInferResponse.
std::unique_ptr<Codec> InferMessageCodec(inference::ModelInferRequest request, bool streamed);

}  // namespace portent

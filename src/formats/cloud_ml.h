#pragma once

#include "base/error.h"
#include "base/limits.h"
#include "tensor/batch.h"
#include "tensor/signature.h"

namespace portent {

// Turns {"instances": [...]} into batches. Neighbours of one shape share a batch if the model stacks.
// A fault in an instance is kRejected and names its place; a fault in the body as a whole is kInvalid.
Result<Batches> DecodeInstances(const Bytes& body, const Signature& model, const Limits& limits);

// The way back: {"predictions": [...]}, with an entry for each instance. `binary_key` is "b" or "b64".
Bytes EncodePredictions(const Batches& outputs, const Signature& model, std::string_view binary_key);

}  // namespace portent

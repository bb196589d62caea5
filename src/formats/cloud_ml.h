#pragma once

#include "formats/codec.h"
#include "tensor/json_document.h"

namespace portent {

// `binary_key` is "b" or "b64".
std::unique_ptr<Codec> CloudMlCodec(Bytes body, std::string_view binary_key);

// Cloud ML reports such an error inside a successful response.
inline bool IsInstanceFault(const Error& error) { return error.code == Code::kRejected; }

// Turns {"instances": [...]} into batches. Neighbours of one shape share a batch if the model stacks.
// A fault in an instance is kRejected and names its place; a fault in the body as a whole is kInvalid.
Result<Batches> DecodeInstances(const Bytes& body, const Signature& model, const Limits& limits);

// The same for the list alone.
Result<Batches> ReadInstances(json::value list, const Signature& model, const Limits& limits);

// The way back: {"predictions": [...]}, with an entry for each instance.
Bytes EncodePredictions(const Batches& outputs, const Signature& model, std::string_view binary_key);

}  // namespace portent

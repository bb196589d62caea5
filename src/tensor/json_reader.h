#pragma once

#include "tensor/json_document.h"
#include "tensor/signature.h"

namespace portent {

// Reads a scalar or nested lists into a tensor of the spec's type, whose shape is that of the nesting. An object is
// read for a map, a list of tensors for a sequence, and null for an optional input. The caller checks the shape.
// Integers must fit exactly, and floats are rounded once, to the nearest. An error names the value's place.
Result<Tensor> ReadTensor(json::value value, const TensorSpec& spec, const Place& place, const Limits& limits);

// The quick way through a list of up to `most` ordinary numbers. Returns their count, or 0 for any other list.
size_t AppendPlainFloats(json::array& list, size_t most, Bytes& out);

}  // namespace portent

#pragma once

#include <optional>

#include "features/pipeline.h"
#include "formats/codec.h"

namespace portent::fuzz {

// Takes a byte that chooses among models of each kind of input, numbered as in seeds.py.
const Pipeline& TakeModel(std::string_view& input);

// Checks that the inputs suit the model, and makes up its outputs. Empty if its head refuses them.
std::optional<Batches> Answer(const Pipeline& model, const Batches& inputs);

// Takes a request through to its reply, which must be JSON as far as it claims to be.
std::optional<Encoded> Serve(Codec& codec, const Pipeline& model);

}  // namespace portent::fuzz

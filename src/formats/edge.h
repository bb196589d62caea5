#pragma once

#include "formats/codec.h"

namespace portent {

// The Edge AI Manager tensor format. It gives each input the shape that the model needs.
std::unique_ptr<Codec> EdgeCodec(Bytes body);

}  // namespace portent

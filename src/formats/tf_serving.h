#pragma once

#include "base/json_file.h"
#include "formats/codec.h"

namespace portent {

// TensorFlow Serving's REST predict: "instances" gives "predictions", and "inputs" gives "outputs".
std::unique_ptr<Codec> TfServingCodec(Bytes body);

// The reply to GET .../metadata.
Json TfServingMetadata(const Answerer& model);

}  // namespace portent

#pragma once

#include "catalog/catalog.h"
#include "formats/codec.h"
#include "service/visit.h"

namespace portent {

using PredictionReply = std::move_only_function<void(Result<Encoded>)>;

// A prediction, in any format and over any transport: pin the version, decode, run, encode and count.
//
// Threading: call it from any thread; it never waits for a model. `reply` runs exactly once, on any thread and perhaps
//   before this returns, and must not block.
void Predict(Catalog& catalog, const Visit& visit, std::unique_ptr<Codec> codec, PredictionReply reply);

inline Answerer AnswererOf(const LoadedVersion& loaded) {
  return {loaded.name.model, loaded.name.version, loaded.predictor().signature()};
}

}  // namespace portent

#pragma once

#include <istream>
#include <set>
#include <string>

#include "base/error.h"

namespace portent {

// The files that an ONNX model keeps weights in, as its graph spells them. Seeks past the weights that it holds itself.
Result<std::set<std::string>> ExternalDataFiles(std::istream& model);

// Whether any such weights belong to a subgraph, a function or an attribute, rather than to the main graph.
Result<bool> HasNestedExternalData(std::istream& model);

}  // namespace portent

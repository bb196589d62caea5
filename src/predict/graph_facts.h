#pragma once

#include <filesystem>

#include "tensor/signature.h"

namespace portent {

// What can be proved of a model from its operators alone. Each is false when in doubt.
struct GraphFacts {
  // Row i of every output depends only on row i of the inputs.
  bool independent_rows = false;
  // The time a run takes depends on the sizes of its inputs, not on their values.
  bool steady_cost = false;
  // Some operator's output is as long as the number of values that pass a test.
  bool filters_values = false;
  // It picks one scale for all the rows of a run, so a row would lose precision to a larger neighbour.
  bool quantizes_whole_batch = false;
  std::string_view hazard{};  // Why it must not be run, if so.
};

GraphFacts StudyGraph(const std::filesystem::path& model, const std::vector<TensorSpec>& inputs);

}  // namespace portent

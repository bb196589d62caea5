#pragma once

#include "predict/engine.h"

namespace portent {

// The most rows of different callers that share one run.
inline constexpr size_t kMostSharedRows = 32;

// Whether callers gain from sharing a run of this model and cannot tell. That takes a graph whose rows are proved
// independent, a row so quick that the cost of a call matters, and, since a kernel may sum in another order for
// another batch size, the very same bits for random rows in every batch size up to kMostSharedRows.
bool CanShareRuns(Engine& engine);

// Runs the model once on made-up values, so that its first caller does not pay for allocating and faulting in.
void WarmUp(Engine& engine);

}  // namespace portent

#pragma once

#include "features/pipeline.h"
#include "predict/engine.h"

// Texts of unlike lengths can share a run once they are padded.
namespace portent {

// Whether a trial shows that a text's answer owes nothing to its neighbours, and only rounding to its padding.
bool CanPadTexts(Engine& engine, const Pipeline& model);

// Cuts texts, shortest first, into the runs that take the least time. Returns how many go in each.
std::vector<size_t> PlanRuns(std::span<const size_t> lengths);

// A row for each text, each of which is a batch of one.
Result<Batch> RunPadded(Engine& engine, const Pipeline& model, std::span<const Tensors* const> texts,
                        const Patience& patience);

}  // namespace portent

#pragma once

#include <vector>

#include "tensor/tensor.h"

namespace portent {

// The inputs, or the outputs, of one run of a model.
struct Batch {
  Tensors tensors;
  // How many instances lie along the batch axis. Zero if there is no telling.
  size_t rows = 0;
  bool whole = false;  // The caller gave these very tensors, so they are never run in parts.
  // Inputs that were made from images, texts or rows, and outputs that have been through the model's Head.
  bool prepared = false;

  [[nodiscard]] size_t instances() const { return rows == 0 ? 1 : rows; }
};

// A request's instances, in order.
using Batches = std::vector<Batch>;

size_t CountElements(const Batches& batches);

// Whether both have a first axis, and agree in everything else.
bool CanStack(const Tensors& a, const Tensors& b);

// Appends the rows of `more`. Requires CanStack.
void Stack(Tensors& rows, const Tensors& more);

// Whether the first axis of every tensor has this size.
bool HasRows(const Tensors& tensors, size_t rows);

// A copy of `count` rows from `first` on.
Tensors SliceRows(const Tensors& tensors, size_t first, size_t count);

}  // namespace portent

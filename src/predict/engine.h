#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "tensor/signature.h"

namespace portent {

// A loaded tensor model. Several threads may call Run at once only if it was loaded to compute on one.
class Engine {
 public:
  virtual ~Engine() = default;

  [[nodiscard]] virtual const Signature& signature() const = 0;

  // Whether the time of a run depends only on the sizes of its inputs.
  [[nodiscard]] virtual bool HasSteadyCost() const = 0;

  [[nodiscard]] virtual bool IsOnGpu() const { return false; }

  // Gives up between two operators when `patience` runs out. Null is for runs too short to be worth watching.
  virtual Result<Tensors> Run(const Tensors& inputs, const Patience* patience) = 0;
};

}  // namespace portent

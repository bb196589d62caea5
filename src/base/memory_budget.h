#pragma once

#include <cstdint>
#include <new>

#include "base/charge.h"
#include "base/error.h"

// One budget for what all the requests of the process hold: bodies, tensors, pictures and answers.
namespace portent {

// Until this is called there is no limit.
void SetMemoryBudget(size_t bytes);
size_t MemoryBudgetInUse();

// How many quarters of the budget a stage may fill. New arrivals must leave room for those under way to finish.
enum class Stage : uint8_t { kReceiving = 2, kDecoding = 3, kAnswering = 4 };

// While it lives, every Bytes that this thread grows is charged for as long as it keeps that memory.
class BudgetScope {
 public:
  BudgetScope(Stage stage, size_t held);
  BudgetScope(const BudgetScope&) = delete;
  ~BudgetScope();

  // Why an allocation has failed.
  [[nodiscard]] Error Explain() const;

 private:
  friend class Charge;

  BudgetScope* outer_;
  size_t share_;
  size_t taken_;
  bool never_fits_ = false;
};

// Runs `work`, which returns a Result. If it outgrows the budget, or the machine, that is its error. `held` is
// what earlier stages of the request have been charged, to tell whether it could ever fit.
template <class Work>
auto WithinBudget(Stage stage, Work work, size_t held = 0) -> decltype(work()) {
  BudgetScope scope(stage, held);  // NOLINT(misc-const-correctness): each Charge changes it.
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return std::unexpected(scope.Explain());
  }
}

}  // namespace portent

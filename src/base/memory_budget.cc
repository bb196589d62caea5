#include "base/memory_budget.h"

#include <algorithm>
#include <atomic>

#include "base/limits.h"

namespace portent {
namespace {

constexpr size_t kAlwaysAdmitted = 256 * kKiB;  // So that large requests can't lock small ones out.

std::atomic<size_t> budget = SIZE_MAX;
std::atomic<size_t> in_use = 0;
thread_local BudgetScope* current = nullptr;

}  // namespace

void SetMemoryBudget(size_t bytes) { budget = bytes; }
size_t MemoryBudgetInUse() { return in_use; }

BudgetScope::BudgetScope(Stage stage, size_t held)
    : outer_(std::exchange(current, this)), share_(budget / 4 * std::to_underlying(stage)), taken_(held) {}
BudgetScope::~BudgetScope() { current = outer_; }

Error BudgetScope::Explain() const {
  if (!never_fits_) {
    return {Code::kBusy, "there is not enough memory for this request now; try again shortly, or send less"};
  }
  return Fail(Code::kTooLarge, "the request needs too much of the {} MiB that all may use; send less, or raise {}",
              budget / kMiB, "--max-buffered-mb")
      .error();
}

void Charge::GrowTo(size_t bytes) {
  if (current == nullptr || bytes <= bytes_) return;
  const size_t more = bytes - bytes_;
  const size_t own = std::max(bytes, current->taken_ + more);
  const size_t total = in_use += more;
  if (total > current->share_ && own > kAlwaysAdmitted) {
    in_use -= more;
    current->never_fits_ = own > current->share_;
    throw std::bad_alloc();
  }
  current->taken_ += more;
  bytes_ = bytes;
}

void Charge::Release() noexcept {
  in_use -= bytes_;
  if (current != nullptr) current->taken_ -= std::min(current->taken_, bytes_);
}

}  // namespace portent

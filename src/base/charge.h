#pragma once

#include <cstddef>
#include <utility>

namespace portent {

// A claim on the memory budget of requests, given back on destruction. It counts only if it is made or grown inside
// WithinBudget, which is also the only place where that can fail.
class Charge {
 public:
  Charge() = default;
  explicit Charge(size_t bytes) { GrowTo(bytes); }
  Charge(Charge&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Charge() {
    if (bytes_ > 0) Release();
  }

  // Throws a bad_alloc, with the claim as it was, if the budget has no room.
  void GrowTo(size_t bytes);

 private:
  void Release() noexcept;

  size_t bytes_ = 0;
};

}  // namespace portent

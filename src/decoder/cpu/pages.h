#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace portent {

// Zeroed memory on huge pages, where the system has them. It takes up room only once touched.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes) {
    const size_t size = bytes + 2 * kHugePage;
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mapping_ = Mapping(static_cast<std::byte*>(start), Unmap{size});
    madvise(start, size, MADV_HUGEPAGE);
    data_ = mapping_.get() + -reinterpret_cast<uintptr_t>(start) % kHugePage;
  }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  static constexpr size_t kHugePage = size_t{2} << 20;
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const { munmap(start, size); }
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  Mapping mapping_{nullptr, Unmap{0}};
  std::byte* data_ = nullptr;
};

}  // namespace portent

#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

#include "base/charge.h"

namespace portent {

// A growable buffer that, unlike std::string, never fills what it is about to overwrite. Once it has memory, kSlack
// bytes past its end may be touched, which lets parsers and printers work a whole vector at a time.
class Bytes {
 public:
  static constexpr size_t kSlack = 64;

  Bytes() = default;
  explicit Bytes(std::string_view text) { Append(text); }
  Bytes(const Bytes& other) : Bytes(other.view()) {}
  Bytes(Bytes&& other) noexcept { Swap(other); }
  Bytes& operator=(Bytes other) noexcept {
    Swap(other);
    return *this;
  }
  ~Bytes() { std::free(data_); }

  [[nodiscard]] char* data() { return data_; }
  [[nodiscard]] const char* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  bool operator==(const Bytes& other) const { return view() == other.view(); }

  // Returns the end, with room for `count` bytes after it. Follow with Commit.
  char* Reserve(size_t count) {
    if (capacity_ - size_ < count + kSlack) [[unlikely]] {
      Grow(count);
    }
    return data_ + size_;
  }
  void Commit(size_t count) { size_ += count; }
  void DropLast(size_t count = 1) { size_ -= count; }
  void Clear() { size_ = 0; }
  // For when what was made from these bytes outlives them.
  Charge TakeCharge() { return std::move(charge_); }

  void Append(std::string_view text) {
    std::ranges::copy(text, Reserve(text.size()));
    Commit(text.size());
  }
  void Append(char c) { AppendValue(c); }
  template <class T>
  void AppendValue(T value) {
    std::memcpy(Reserve(sizeof value), &value, sizeof value);
    Commit(sizeof value);
  }

 private:
  void Swap(Bytes& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    std::swap(charge_, other.charge_);
  }

  [[gnu::noinline]] void Grow(size_t count) {
    // malloc moves a block this large without copying it, and spare room is charged like the rest.
    constexpr size_t kRemapped = size_t{32} << 20;
    const size_t spare = capacity_ < kRemapped ? capacity_ : capacity_ / 4;
    const size_t capacity = std::max({size_ + count + kSlack, capacity_ + spare, 4 * kSlack});
    charge_.GrowTo(capacity);
    void* grown = std::realloc(data_, capacity);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<char*>(grown);
    capacity_ = capacity;
  }

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
  Charge charge_;
};

}  // namespace portent

#include "decoder/cpu/team.h"

#include <hwy/cache_control.h>

#include "base/clock.h"

namespace portent {
namespace {

// Long enough to bridge the sampling between two steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);

// Spins for some microseconds, and says whether `ready` came true.
template <class Ready>
bool Spin(Ready ready) {
  for (int i = 0; i < 512; ++i) {
    if (ready()) return true;
    hwy::Pause();
  }
  return false;
}

}  // namespace

Team::Team(size_t size) : shares_(size) {
  for (size_t member = 1; member < size; ++member) threads_.emplace_back([this, member] { Serve(member); });
}

Team::~Team() {
  stopping_ = true;
  ++loops_started_;
  loops_started_.notify_all();
}

void Team::Run(size_t count, const void* work, Call call) {
  work_ = work;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](size_t member) { return static_cast<uint32_t>((count * member + size() - 1) / size()); };
  for (size_t member = 0; member < size(); ++member) {
    shares_[member].range.store({boundary(member), boundary(member + 1)}, std::memory_order_release);
  }
  ++loops_started_;
  loops_started_.notify_all();
  Help(0);
  while (!Spin([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) std::this_thread::yield();
}

void Team::Help(size_t member) {
  size_t finished = 0;
  for (size_t i = 0; i < size(); ++i) {
    std::atomic<Range>& share = shares_[(member + i) % size()].range;
    for (Range range = share.load(std::memory_order_relaxed); range.next < range.end;) {
      const Range rest = i == 0 ? Range{range.next + 1, range.end} : Range{range.next, range.end - 1};
      if (!share.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
      call_(work_, i == 0 ? range.next : rest.end, member);
      ++finished;
      range = rest;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void Team::Serve(size_t member) {
  for (uint32_t seen = 0; !stopping_;) {
    const auto started = [&] { return loops_started_.load(std::memory_order_acquire) != seen; };
    if (!Spin(started)) {
      const auto give_up = Clock::now() + kSpinTime;
      while (!Spin(started) && Clock::now() < give_up) std::this_thread::yield();
      loops_started_.wait(seen);
    }
    seen = loops_started_.load();
    Help(member);
  }
}

}  // namespace portent

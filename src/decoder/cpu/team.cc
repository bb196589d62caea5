#include "decoder/cpu/team.h"

#include <hwy/cache_control.h>

#include <utility>

#include "base/clock.h"

namespace portent {
namespace {

// Long enough to bridge the sampling between two steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);
constexpr int kSpinsBeforeStealing = 24;  // About half a microsecond, in which the others usually finish.
constexpr int kSpinsBeforeYielding = 512;

// Says whether `ready` came true.
template <class Ready>
bool Spin(int spins, Ready ready) {
  for (; spins > 0; --spins) {
    if (ready()) return true;
    hwy::Pause();
  }
  return false;
}

}  // namespace

Team::Team(size_t size) : members_(size) {
  for (size_t member = 1; member < size; ++member) threads_.emplace_back([this, member] { Serve(member); });
}

Team::~Team() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
}

void Team::Run(uint16_t count) {
  tasks_ever_ += count;
  const Range tasks{++loops_, 0, count};
  loop_.tasks.store(tasks, std::memory_order_release);
  // A member that is just falling asleep may be missed. It then sits out this loop, and is woken for the next.
  if (sleepers_.load(std::memory_order_relaxed) > 0) {
    ++alarm_;
    alarm_.notify_all();
  }
  const auto done = [&] {
    size_t finished = 0;
    for (const Member& member : members_) finished += member.finished.load(std::memory_order_acquire);
    return finished == tasks_ever_;
  };
  if (TakePart(tasks, 0, done)) return;
  while (!Spin(kSpinsBeforeYielding, done)) std::this_thread::yield();
}

// Returns true if `done` came true before there was a need to steal.
template <class Done>
bool Team::TakePart(Range tasks, size_t member, Done done) {
  Take(tasks, member, member);
  if (Spin(kSpinsBeforeStealing, done)) return true;
  for (size_t i = 1; i < size(); ++i) Take(tasks, (member + i) % size(), member);
  return false;
}

// Claiming stalls the reads in flight, so an owner takes several tasks at a time.
void Team::Take(Range tasks, size_t owner, size_t member) {
  constexpr int kMostClaimed = 16;
  const auto boundary = [&](size_t index) { return static_cast<uint16_t>(FirstTask(tasks.end, index)); };
  std::atomic<Range>& share = members_[owner].share;
  size_t finished = 0;
  for (Range seen = share.load(std::memory_order_relaxed);;) {
    if (static_cast<int32_t>(seen.loop - tasks.loop) > 0) break;  // This loop is long over.
    Range rest = seen.loop == tasks.loop ? seen : Range{tasks.loop, boundary(owner), boundary(owner + 1)};
    if (rest.next == rest.end) break;
    const auto count =
        static_cast<uint16_t>(owner == member ? std::clamp((rest.end - rest.next) / 2, 1, kMostClaimed) : 1);
    const size_t first = owner == member ? std::exchange(rest.next, rest.next + count) : --rest.end;
    if (!share.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) continue;
    for (size_t task = first; task < first + count; ++task) loop_.call(loop_, task, member);
    finished += count;
    seen = rest;
  }
  if (finished == 0) return;
  Member& self = members_[member];
  self.finished.store(self.finished.load(std::memory_order_relaxed) + finished, std::memory_order_release);
}

void Team::Serve(size_t member) {
  for (Range tasks{}; !stopping_;) {
    const auto started = [&] { return loop_.tasks.load(std::memory_order_relaxed).loop != tasks.loop; };
    tasks = loop_.tasks.load(std::memory_order_acquire);
    if (TakePart(tasks, member, started)) continue;
    const auto spin = [&] { return Spin(kSpinsBeforeYielding, started); };
    if (spin()) continue;
    const auto give_up = Clock::now() + kSpinTime;
    while (!spin() && Clock::now() < give_up) std::this_thread::yield();
    const uint32_t alarm = alarm_;
    if (started() || stopping_) continue;
    ++sleepers_;
    alarm_.wait(alarm);
    --sleepers_;
  }
}

}  // namespace portent

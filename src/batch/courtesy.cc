#include "batch/courtesy.h"

#include <sched.h>

#include <atomic>

#include "base/limits.h"

namespace portent {
namespace {

using namespace std::chrono_literals;

std::atomic<Clock::time_point> busy_until;

bool ServerIsBusy() { return Clock::now() < busy_until.load(); }

void KeepWaking(const std::stop_token& stop, int cpu) {
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  sched_setaffinity(0, sizeof only, &only);
  while (!stop.stop_requested()) std::this_thread::sleep_for(ServerIsBusy() ? 150us : 20ms);
}

}  // namespace

Courtesy::Courtesy() {
  std::signal(kSignal, [](int /*signal*/) { busy_until = Clock::now() + 1s; });
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) wakers_.emplace_back(KeepWaking, cpu);
  }
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_IDLE, &no_priority);
}

void Courtesy::PaceWriting(size_t bytes) {
  constexpr size_t kBytesASecond = 16 * kMiB;
  if (!ServerIsBusy()) return;
  paid_until_ = std::max(paid_until_, Clock::now() - 10ms) + Clock::duration(1s) * bytes / kBytesASecond;
  std::this_thread::sleep_until(paid_until_);
}

}  // namespace portent

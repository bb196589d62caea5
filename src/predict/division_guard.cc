#include "predict/division_guard.h"

#include <ucontext.h>

#include <csignal>
#include <mutex>
#include <thread>

namespace portent {
namespace {

thread_local std::atomic<bool>* watched = nullptr;
thread_local std::atomic<bool> faulted_here = false;  // Callers may run at once, so each has its own.
struct sigaction earlier_action{};

#ifdef __x86_64__
// Prefixes, the opcode F6 or F7, a byte that describes the operand, and perhaps an index byte and a displacement.
size_t DivisionLength(const uint8_t* start) {
  const uint8_t* next = start;
  while ((*next++ & 0xFE) != 0xF6) continue;
  const int mode = *next >> 6;
  int base = *next++ & 7;
  if (mode != 3 && base == 4) base = *next++ & 7;
  return next - start + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}
#endif

void OnArithmeticFault(int signal, [[maybe_unused]] siginfo_t* info, [[maybe_unused]] void* context) {
#ifdef __x86_64__
  if (watched != nullptr && info->si_code == FPE_INTDIV) {
    *watched = true;
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] +=
        static_cast<greg_t>(DivisionLength(static_cast<const uint8_t*>(info->si_addr)));
    return;
  }
#endif
  sigaction(signal, &earlier_action, nullptr);  // The instruction runs again, and faults as it would have.
}

}  // namespace

DivisionGuard::DivisionGuard() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = OnArithmeticFault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGFPE, &action, &earlier_action);
  });
}

void DivisionGuard::WatchThreads(Ort::SessionOptions& options) {
  options.SetCustomThreadCreationOptions(this);
  options.SetCustomCreateThreadFn([](void* guard, OrtThreadWorkerFn work, void* argument) {
    return reinterpret_cast<OrtCustomThreadHandle>(new std::jthread([=] {
      watched = &static_cast<DivisionGuard*>(guard)->faulted_;
      work(argument);
    }));
  });
  options.SetCustomJoinThreadFn(
      [](OrtCustomThreadHandle thread) { delete reinterpret_cast<const std::jthread*>(thread); });
}

bool DivisionGuard::TakeFault() {
  const bool here = faulted_here.exchange(false);
  return faulted_.exchange(false) || here;
}

DivisionGuard::Scope::Scope() { watched = &faulted_here; }
DivisionGuard::Scope::~Scope() { watched = nullptr; }

}  // namespace portent

#pragma once

#include <core/session/onnxruntime_cxx_api.h>

#include <atomic>

namespace portent {

// ONNX Runtime divides integers unchecked, and on x86 a zero from a request would end the process with SIGFPE. On a
// thread that a guard watches, the division is stepped over and noted instead, and the run's results are thrown away.
class DivisionGuard {
 public:
  DivisionGuard();

  // Watches the threads that the session will start. The guard must outlive the session.
  void WatchThreads(Ort::SessionOptions& options);

  // Watches the current thread while it lives.
  class Scope {
   public:
    Scope();
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  // Whether this thread, or one of the session's, has made a bad division since the last call.
  bool TakeFault();

 private:
  std::atomic<bool> faulted_ = false;
};

}  // namespace portent

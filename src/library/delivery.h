#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/workers.h"
#include "portent/on_device_model.h"

namespace portent {

// Carries one call's callbacks from the model's threads, which must not wait, to a thread that may.
class PendingCall::Delivery {
 public:
  // The thread keeps the model alive until the call is over, so the model is never freed on one of its own threads.
  static std::shared_ptr<Delivery> Start(std::shared_ptr<LanguageModel> model);

  // For the model's side.
  [[nodiscard]] std::stop_token stop() const { return cancelled_.get_token(); }
  [[nodiscard]] bool IsBackedUp() const;
  void Post(Task callback);
  void PostLast(Result<void> outcome, Task callback);

  // For the caller's side.
  [[nodiscard]] Result<void> Wait() const;
  [[nodiscard]] bool WaitFor(std::chrono::milliseconds time) const;
  void Cancel();

 private:
  void Run();

  std::stop_source cancelled_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<Task> callbacks_;
  std::optional<Result<void>> outcome_;  // Set with the last callback.
  bool over_ = false;
  std::thread thread_;
};

}  // namespace portent

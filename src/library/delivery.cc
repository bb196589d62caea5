#include "library/delivery.h"

namespace portent {

std::shared_ptr<PendingCall::Delivery> PendingCall::Delivery::Start(std::shared_ptr<LanguageModel> model) {
  auto delivery = std::make_shared<Delivery>();
  delivery->thread_ = std::thread([delivery, model = std::move(model)] { delivery->Run(); });
  return delivery;
}

void PendingCall::Delivery::Run() {
  std::unique_lock lock(mutex_);
  while (!outcome_ || !callbacks_.empty()) {
    changed_.wait(lock, [&] { return !callbacks_.empty(); });
    Task callback = std::move(callbacks_.front());
    callbacks_.pop_front();
    lock.unlock();
    if (!cancelled_.stop_requested()) callback();
    lock.lock();
  }
  over_ = true;
  changed_.notify_all();
}

bool PendingCall::Delivery::IsBackedUp() const {
  constexpr size_t kMostWaiting = 32;
  const std::lock_guard lock(mutex_);
  return callbacks_.size() >= kMostWaiting;
}

void PendingCall::Delivery::Post(Task callback) {
  const std::lock_guard lock(mutex_);
  callbacks_.push_back(std::move(callback));
  changed_.notify_all();
}

void PendingCall::Delivery::PostLast(Result<void> outcome, Task callback) {
  const std::lock_guard lock(mutex_);
  outcome_ = std::move(outcome);
  callbacks_.push_back(std::move(callback));
  changed_.notify_all();
}

Result<void> PendingCall::Delivery::Wait() const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return over_; });
  return *outcome_;
}

bool PendingCall::Delivery::WaitFor(std::chrono::milliseconds time) const {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, time, [&] { return over_; });
}

void PendingCall::Delivery::Cancel() {
  cancelled_.request_stop();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

PendingCall::PendingCall(std::shared_ptr<Delivery> delivery) : delivery_(std::move(delivery)) {}
PendingCall::PendingCall(PendingCall&& other) noexcept = default;

PendingCall& PendingCall::operator=(PendingCall other) noexcept {
  std::swap(delivery_, other.delivery_);
  return *this;
}

PendingCall::~PendingCall() {
  if (delivery_) delivery_->Cancel();
}

Result<void> PendingCall::Wait() const { return delivery_->Wait(); }
bool PendingCall::WaitFor(std::chrono::milliseconds time) const { return delivery_->WaitFor(time); }

}  // namespace portent

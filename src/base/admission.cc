#include "base/admission.h"

#include <algorithm>

namespace portent {
namespace {

constexpr auto kShortestTimeout = std::chrono::milliseconds(250);  // Whoever leaves sooner has another reason.
constexpr int kTellingLosses = 16;
constexpr int kMostLosses = 2 * kTellingLosses;

// Learning again takes twice the patience, so this keeps its cost to a few percent.
Clock::duration Memory(Clock::duration patience) {
  return std::max<Clock::duration>(std::chrono::minutes(1), 20 * patience);
}

}  // namespace

void Admission::Leave::operator()(Admission* admission) const {
  if (!served && stop.stop_requested()) {
    if (was_queued) admission->NoteGivingUp(entered, Clock::now());
  } else if (admission->losses_ > 0 || admission->room_ < admission->most_) {
    admission->NoteService(served.value_or(Clock::now()) - entered);
  }
  --admission->count_;
}

Admission::Ticket Admission::Enter(std::stop_token stop, Clock::time_point now) {
  const size_t ahead = count_++;
  if (ahead >= room_) {
    const std::lock_guard lock(mutex_);
    if (now >= forget_at_) room_ = most_;
    if (ahead >= room_) {
      --count_;
      return nullptr;
    }
  }
  return {this, Leave{now, std::move(stop), ahead >= fewest_}};
}

void Admission::MarkServed(Ticket& ticket) {
  std::optional<Clock::time_point>& served = ticket.get_deleter().served;
  if (!served) served = Clock::now();
}

void Admission::NoteGivingUp(Clock::time_point entered, Clock::time_point left) {
  if (left - entered < kShortestTimeout) return;
  const std::lock_guard lock(mutex_);
  if (losses_ == 0) losing_since_ = left;
  losses_ = std::min(losses_ + 1, kMostLosses);
  // A client that dies takes many requests with it, but none that came afterwards.
  if (losses_ < kTellingLosses || entered <= losing_since_) return;
  losses_ = 0;
  patience_ = left - entered;
  forget_at_ = left + Memory(patience_);
  room_ = fewest_;
}

// The room can double before its effect is seen, so waits are aimed at a third of the patience. A caller
// who outwaits the patience shows that it is not everyone's.
void Admission::NoteService(Clock::duration waited) {
  const std::lock_guard lock(mutex_);
  losses_ = std::max(losses_ - 1, 0);
  if (room_ < most_) room_ = waited < patience_ / 3 || waited > patience_ ? room_ + 1 : std::max(room_ - 1, fewest_);
}

}  // namespace portent

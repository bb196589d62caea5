#include "base/admission.h"

#include <gtest/gtest.h>

#include <vector>

namespace portent {
namespace {

using namespace std::chrono_literals;

class AdmissionTest : public testing::Test {
 protected:
  size_t Room() {
    std::vector<Admission::Ticket> held;
    while (held.emplace_back(admission.Enter({}, now))) continue;
    // As callers who left at once, so that they teach nothing.
    std::stop_source gone;
    gone.request_stop();
    for (Admission::Ticket& ticket : held) ticket.get_deleter() = {Clock::now() + 1h, gone.get_token()};
    return held.size() - 1;
  }

  // Callers come every 10 ms, and each leaves after a second. So many are served for each that does.
  void Overload(int served_for_each = 0) {
    for (int caller = 0; caller < 120; ++caller) {
      now += 10ms;
      admission.NoteGivingUp(now - 1s, now);
      for (int served = 0; served < served_for_each; ++served) admission.NoteService(900ms);
    }
  }

  Admission admission{100, 2};
  Clock::time_point now = Clock::now();
};

TEST_F(AdmissionTest, TheRoomFollowsTheWaitsOnceMostCallersGiveUp) {
  EXPECT_EQ(Room(), 100);
  Overload();
  EXPECT_EQ(Room(), 2);
  for (int i = 0; i < 5; ++i) admission.NoteService(100ms);
  EXPECT_EQ(Room(), 7);
  admission.NoteService(500ms);
  EXPECT_EQ(Room(), 6);
  admission.NoteService(2s);
  EXPECT_EQ(Room(), 7);
  EXPECT_EQ(admission.count(), 0);
}

TEST_F(AdmissionTest, ImpatienceIsForgotten) {
  Overload();
  now += 1min;
  EXPECT_EQ(Room(), 100);
}

TEST_F(AdmissionTest, NobodyIsRefusedBecauseOfAMinorityOrOfAClientThatDied) {
  Overload(/*served_for_each=*/2);
  EXPECT_EQ(Room(), 100);
  for (int request = 0; request < 90; ++request) admission.NoteGivingUp(now - 3s + request * 10ms, now + request * 1ms);
  EXPECT_EQ(Room(), 100);
}

TEST_F(AdmissionTest, OnlyThoseWhoLeaveAQueueUnservedGiveUp) {
  const auto room_after_hang_ups = [&](size_t ahead, bool streams) {
    admission.NoteGivingUp(now - 1h, now - 1min);
    std::vector<Admission::Ticket> others(ahead);
    for (Admission::Ticket& other : others) other = admission.Enter({}, now);
    for (int caller = 0; caller < 20; ++caller) {
      std::stop_source hang_up;
      Admission::Ticket ticket = admission.Enter(hang_up.get_token(), now - 1s);
      if (ticket && streams) Admission::MarkServed(ticket);
      hang_up.request_stop();
    }
    return Room() + ahead;
  };
  EXPECT_EQ(room_after_hang_ups(0, /*streams=*/false), 100);
  EXPECT_EQ(room_after_hang_ups(2, /*streams=*/true), 100);
  EXPECT_EQ(room_after_hang_ups(2, /*streams=*/false), 2);
}

}  // namespace
}  // namespace portent

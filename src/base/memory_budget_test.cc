#include "base/memory_budget.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/limits.h"

namespace portent {
namespace {

class MemoryBudgetTest : public testing::Test {
 protected:
  void SetUp() override { SetMemoryBudget(40 * kMiB); }
  void TearDown() override {
    EXPECT_EQ(MemoryBudgetInUse(), 0);
    SetMemoryBudget(SIZE_MAX);
  }

  static Result<Bytes> Allocate(Stage stage, size_t size) {
    return WithinBudget(stage, [&] -> Result<Bytes> {
      Bytes bytes;
      bytes.Reserve(size);
      return bytes;
    });
  }
};

TEST_F(MemoryBudgetTest, ArrivalsLeaveRoomForRequestsUnderWayAndForSmallOnes) {
  const Result<Bytes> first = Allocate(Stage::kReceiving, 19 * kMiB);
  EXPECT_EQ(Allocate(Stage::kReceiving, 2 * kMiB).error().code, Code::kBusy);
  const Result<Bytes> answer = Allocate(Stage::kAnswering, 20 * kMiB);
  EXPECT_TRUE(first && answer);
  EXPECT_TRUE(Allocate(Stage::kReceiving, kKiB).has_value());
}

TEST_F(MemoryBudgetTest, WhatCouldNeverFitIsTooLargeRatherThanBusy) {
  EXPECT_EQ(Allocate(Stage::kDecoding, 31 * kMiB).error().code, Code::kTooLarge);
}

TEST_F(MemoryBudgetTest, ManySmallPartsAreRefusedLikeOneLargeOne) {
  const Result<void> outcome = WithinBudget(Stage::kDecoding, [] -> Result<void> {
    std::vector<Bytes> parts(1024);
    for (Bytes& part : parts) part.Reserve(64 * kKiB);
    return {};
  });
  EXPECT_EQ(outcome.error().code, Code::kTooLarge);
}

TEST_F(MemoryBudgetTest, MemoryThatIsNoRequestsIsNotCounted) {
  Bytes weights;
  weights.Reserve(100 * kMiB);
  EXPECT_EQ(MemoryBudgetInUse(), 0);
}

}  // namespace
}  // namespace portent

#include "catalog/performance.h"

#include <gtest/gtest.h>

namespace portent {
namespace {

TEST(PerformanceClass, EachThresholdBelongsToTheClassAboveIt) {
  using enum PerformanceClass;
  const std::tuple<double, double, double, PerformanceClass> cases[] = {
      {750, 6, 3599, kVeryLow}, {750, 5.9, 7600, kVeryLow}, {49, 6, 7600, kVeryLow},  {50, 6, 3600, kLow},
      {99, 6, 7600, kLow},      {100, 6, 7600, kMedium},    {249, 6, 7600, kMedium},  {750, 6, 7599, kMedium},
      {250, 6, 7600, kHigh},    {749, 6, 7600, kHigh},      {750, 6, 7600, kVeryHigh}};
  for (const auto& [input, output, memory, expected] : cases) {
    EXPECT_EQ(Classify(input, output, memory), expected) << input << ", " << output << ", " << memory;
  }
}

}  // namespace
}  // namespace portent

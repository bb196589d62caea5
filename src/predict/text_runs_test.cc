#include "predict/text_runs.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <numeric>

namespace portent {
namespace {

TEST(PlanRuns, JoinsLikeLengthsAndKeepsUnlikeOnesApart) {
  EXPECT_EQ(PlanRuns(std::vector<size_t>{5, 5, 6, 7, 90, 92, 2000}), std::vector<size_t>({4, 2, 1}));
}

RC_GTEST_PROP(PlanRuns, PutsEveryTextInOneRun, ()) {
  auto lengths = *rc::gen::container<std::vector<size_t>>(rc::gen::inRange<size_t>(1, 700));
  std::ranges::sort(lengths);
  const std::vector<size_t> runs = PlanRuns(lengths);
  RC_ASSERT(std::accumulate(runs.begin(), runs.end(), size_t{0}) == lengths.size());
  RC_ASSERT_FALSE(std::ranges::contains(runs, 0));
}

}  // namespace
}  // namespace portent

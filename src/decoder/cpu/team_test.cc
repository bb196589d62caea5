#include "decoder/cpu/team.h"

#include <gtest/gtest.h>

#include <random>

namespace portent {
namespace {

TEST(Team, EachTaskRunsOnceWhetherMembersAreSpinningAsleepOrWithoutACore) {
  std::mt19937 random(1);
  for (const size_t size : {2, 3, 9}) {
    Team team(size);
    for (int loop = 0; loop < 2000; ++loop) {
      std::vector<int> runs(loop == 7 ? 70'000 : random() % 40);
      team.For(runs.size(), [&](size_t task, size_t member) { runs[task] += member < size ? 1 : 2; });
      ASSERT_EQ(std::ranges::count(runs, 1), runs.size());
      if (loop % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    }
  }
}

}  // namespace
}  // namespace portent

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <fstream>

#include "base/cpu_budget.h"
#include "base/text.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

using Files = std::initializer_list<std::pair<const char*, const char*>>;

auto FindAmong(Files files, auto find) {
  const fs::path root = fs::path(testing::TempDir()) / fmt::format("portent-cgroup-{}", getpid());
  for (const auto& [name, content] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content;
  }
  auto found = find(root);
  fs::remove_all(root);
  return found;
}

CpuBudget BudgetWith(Files files) { return FindAmong(files, FindCpuBudget); }

TEST(MemorySize, FollowsTheLimitOfASystemdService) {
  EXPECT_EQ(FindAmong({{"proc/self/cgroup", "0::/system.slice/portent.service\n"},
                       {"sys/fs/cgroup/system.slice/memory.max", "max\n"},
                       {"sys/fs/cgroup/system.slice/portent.service/memory.max", "123456\n"}},
                      FindMemorySize),
            123456);
}

TEST(CpuBudget, FollowsTheQuotaOfAParentGroup) {
  EXPECT_EQ(BudgetWith({{"proc/self/cgroup", "0::/pod/app\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "100000 100000\n"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"}})
                .threads,
            1);
}

TEST(CpuBudget, GivesOneThreadToAFractionOfACpuUnderCgroupV1) {
  EXPECT_EQ(BudgetWith({{"proc/self/cgroup", "4:memory:/\n3:cpu,cpuacct:/\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "25000\n"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}})
                .threads,
            1);
}

TEST(CpuBudget, IsTheAffinityWhenThereIsNoQuota) {
  EXPECT_EQ(BudgetWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}).reason,
            "the CPU affinity");
}

RC_GTEST_PROP(Base64, ReadsBackWhatItWrites, (const std::string& bytes)) {
  Bytes text;
  AppendBase64(bytes, text);
  RC_ASSERT(std::string(DecodeBase64(text.view()).value().view()) == bytes);
}

RC_GTEST_PROP(Text, AnyBytesBecomeValidAndAQuotedTextStaysOnOneLine, (const std::string& bytes)) {
  RC_ASSERT(IsUtf8(ToValidUtf8(bytes)));
  RC_ASSERT(IsUtf8(Quoted(bytes)) && !Quoted(bytes).contains('\n'));
}

}  // namespace
}  // namespace portent

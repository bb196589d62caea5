#include "base/cpu_budget.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <thread>
#include <vector>

namespace portent {
namespace {

namespace fs = std::filesystem;

size_t AffinityCpus() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return std::max(1U, std::thread::hardware_concurrency());
  return CPU_COUNT(&cpus);
}

// Whole CPUs, rounded down: threads that outrun their quota are all paused together.
std::optional<size_t> Quota(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream unified(group / "cpu.max"); unified) {
    unified >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max<int64_t>(1, quota / period);
}

// The folder of each cgroup that this process is in, and of those above it, whose limits bind it too.
std::vector<fs::path> Cgroups(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is id:controllers:path, with no controllers under cgroup v2.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / controllers / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace

CpuBudget FindCpuBudget(const fs::path& root) {
  CpuBudget budget{AffinityCpus(), "the CPU affinity"};
  for (const fs::path& folder : Cgroups(root)) {
    if (const auto quota = Quota(folder); quota && *quota < budget.threads) {
      budget = {*quota, fmt::format("the cgroup quota in {}", folder.string())};
    }
  }
  return budget;
}

size_t FindMemorySize(const fs::path& root) {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : Cgroups(root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (size_t limit = 0; std::ifstream(folder / file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace portent

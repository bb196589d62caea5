#pragma once

#include <filesystem>
#include <string>

namespace portent {

struct CpuBudget {
  size_t threads;
  std::string reason;  // For the log.
};

// How many threads can really run at once: the CPU affinity, or the tightest cgroup quota if that is lower.
// `root` is where /proc and /sys are found.
CpuBudget FindCpuBudget(const std::filesystem::path& root = "/");

// The machine's memory in bytes, or the tightest cgroup limit if that is lower.
size_t FindMemorySize(const std::filesystem::path& root = "/");

}  // namespace portent

#pragma once

#include <CLI/CLI.hpp>
#include <optional>

#include "base/cpu_budget.h"

// Flags that several commands share.
namespace portent {

// Lets PORTENT_SOME_FLAG stand in for --some-flag.
inline CLI::Option* WithVariable(CLI::Option* option) {
  std::string name = "PORTENT_" + option->get_single_name();
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return option->envname(name);
}

inline void AddThreadsFlag(CLI::App& app, std::optional<size_t>& threads) {
  WithVariable(
      app.add_option("--threads", threads, "Threads for one model; by default, what affinity and cgroup allow"))
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

inline CpuBudget ChooseThreads(std::optional<size_t> flag) {
  return flag ? CpuBudget{*flag, "--threads"} : FindCpuBudget();
}

}  // namespace portent

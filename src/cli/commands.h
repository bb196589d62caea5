#pragma once

#include <functional>

#include "base/error.h"

namespace CLI {
class App;
}

namespace portent {

// What a subcommand does once its flags are parsed. An error is printed and becomes exit status 1.
class Command {
 public:
  Command() = default;
  // `work` gives a Result<void>, or a Result<int> with the exit status.
  template <class Work>
  Command(Work work) {
    if constexpr (std::is_same_v<decltype(work()), Result<int>>) {
      work_ = std::move(work);
    } else {
      work_ = [work = std::move(work)] { return work().transform([] { return 0; }); };
    }
  }

  Result<int> operator()() const { return work_(); }

 private:
  std::function<Result<int>()> work_;
};

// Each declares its flags on `app`, the subcommand, and returns the work to run if it is chosen.
Command DefineServe(CLI::App& app);
Command DefinePull(CLI::App& app);
Command DefinePredict(CLI::App& app);
Command DefineBatch(CLI::App& app);
Command DefineChildJob(CLI::App& app);
Command DefineChat(CLI::App& app);
Command DefineInspect(CLI::App& app);
Command DefineBench(CLI::App& app);
Command DefineKeys(CLI::App& app);

}  // namespace portent

#pragma once

#include <functional>

#include "base/error.h"

namespace CLI {
class App;
}

namespace portent {

// What a subcommand does once its flags are parsed. An error is printed and becomes exit status 1.
using Command = std::function<Result<void>()>;

// Each declares its flags on `app`, the subcommand, and returns the work to run if it is chosen.
Command DefineServe(CLI::App& app);
Command DefinePull(CLI::App& app);
Command DefinePredict(CLI::App& app);
Command DefineChat(CLI::App& app);
Command DefineInspect(CLI::App& app);
Command DefineBench(CLI::App& app);
Command DefineKeys(CLI::App& app);

}  // namespace portent

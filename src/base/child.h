#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/files.h"

// Work that may crash, or that should yield to the server, runs in a second copy of the program.
namespace portent {

struct ChildCommand {
  std::filesystem::path program;
  std::vector<std::string> arguments;
  std::string secret{};  // For what other users should not see in `ps`.
};

struct ChildEnding {
  int status = 0;
  int signal = 0;  // That killed it, if one did.
};

// Runs the command with its log off, and gives `hear` each line of its standard error, and its number. A stop kills it.
Result<ChildEnding> RunChild(const ChildCommand& command, const std::function<void(std::string_view, pid_t)>& hear,
                             const std::stop_token& stop = {});

// The child's first call. It then dies with its parent, and holds none of the parent's connections open. Returns the
// secret.
std::string ActAsChild();

}  // namespace portent

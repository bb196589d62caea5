#include "base/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "base/environment.h"
#include "base/limits.h"
#include "base/lines.h"

namespace portent {
namespace {

constexpr const char* kSecretVariable = "PORTENT_CHILD_SECRET";

Result<pid_t> Spawn(const ChildCommand& command, int errors) {
  std::vector<const char*> words = {"portent"};
  for (const std::string& argument : command.arguments) words.push_back(argument.c_str());
  words.push_back(nullptr);
  const std::string secret = fmt::format("{}={}", kSecretVariable, command.secret);
  std::vector<const char*> variables = {"PORTENT_LOG=off", secret.c_str()};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);  // Ctrl-C is for the parent to act on.
  pid_t child = 0;
  errno = posix_spawn(&child, command.program.c_str(), &actions, &attributes, const_cast<char**>(words.data()),
                      const_cast<char**>(variables.data()));
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) return SystemFault("start a process from", command.program);
  return child;
}

}  // namespace

Result<ChildEnding> RunChild(const ChildCommand& command, const std::function<void(std::string_view, pid_t)>& hear,
                             const std::stop_token& stop) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemFault("make a pipe to", command.program);
  const Descriptor errors(ends[0]);
  const pid_t child = PORTENT_TRY(Spawn(command, Descriptor(ends[1]).get()));
  {
    // Gone before the wait, after which the number may be another process's.
    const std::stop_callback on_stop(stop, [child] { kill(child, SIGKILL); });
    Lines lines(errors.get(), "a child's report", kMiB);
    for (auto line = lines.Next(); line ? line->has_value() : line.error().code != Code::kInternal;
         line = lines.Next()) {
      if (line) hear(**line, child);
    }
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) return SystemFault("wait for", command.program);
  return WIFSIGNALED(status) ? ChildEnding{.signal = WTERMSIG(status)} : ChildEnding{.status = WEXITSTATUS(status)};
}

std::string ActAsChild() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);                      // For a parent that has died already.
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // If memory runs out, the kernel should spare the parent.
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unlisted)) {
    const int number = std::stoi(entry.path().filename());
    if (number > STDERR_FILENO && fcntl(number, F_GETFD) == 0) close(number);
  }
  return Variable(kSecretVariable);
}

}  // namespace portent

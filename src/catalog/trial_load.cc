#include "catalog/trial_load.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <vector>

namespace portent {
namespace {

std::string ReadToEnd(int pipe) {
  std::string text;
  char buffer[4096];
  for (ssize_t size = 0; (size = read(pipe, buffer, sizeof buffer)) != 0;) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0) text.append(buffer, size);
  }
  return text;
}

}  // namespace

Result<void> TryInChildProcess(const std::filesystem::path& program, const std::filesystem::path& file) {
  int errors[2];
  if (pipe2(errors, O_CLOEXEC) != 0) return Fail(Code::kInternal, "cannot make a pipe: {}", std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, errors[1], STDERR_FILENO);

  const char* arguments[] = {"portent",     "inspect", "--trial",    "--device=cpu",
                             "--threads=1", "--",      file.c_str(), nullptr};
  std::vector<const char*> variables = {"PORTENT_LOG=off"};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &actions, nullptr, const_cast<char**>(arguments),
                                  const_cast<char**>(variables.data()));
  posix_spawn_file_actions_destroy(&actions);
  close(errors[1]);
  const std::string last_words = ReadToEnd(errors[0]);
  close(errors[0]);
  if (failure != 0) return Fail(Code::kInternal, "cannot start a process to try it in: {}", std::strerror(failure));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return {};
  if (!WIFSIGNALED(status)) {
    constexpr std::string_view kMarker = "error: ";
    const size_t marker = last_words.rfind(fmt::format("\n{}", kMarker)) + 1;
    std::string_view reason = std::string_view(last_words).substr(marker);
    if (reason.starts_with(kMarker)) reason.remove_prefix(kMarker.size());
    return Fail(Code::kInvalid, "{}", reason.substr(0, reason.find_last_not_of('\n') + 1));
  }
  const std::string_view line = std::string_view(last_words).substr(0, last_words.find('\n'));
  return Fail(Code::kInvalid, "it crashed a trial load, so it is probably corrupt ({}: {:?})",
              strsignal(WTERMSIG(status)), line.substr(line.substr(0, line.find(':')).rfind('/') + 1));
}

}  // namespace portent

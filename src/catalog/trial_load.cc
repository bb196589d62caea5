#include "catalog/trial_load.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "base/child.h"
#include "base/text.h"
#include "base/workers.h"
#include "catalog/stamp.h"

namespace portent {

Result<void> TryInChildProcess(const std::filesystem::path& program, const ModelFile& file, const Limits& limits,
                               const std::stop_token& stop) {
  constexpr std::string_view kMarker = "error: ";
  std::string first_line;
  std::string reason;  // From the last marker on.
  const auto hear = [&](std::string_view line, pid_t /*child*/) {
    if (first_line.empty()) first_line = line;
    if (line.starts_with(kMarker)) {
      reason = line.substr(kMarker.size());
    } else {
      reason.append(reason.empty() ? "" : "\n").append(line);
    }
  };
  const size_t bytes = Stamp(file).bytes();
  // Constants are folded outside ONNX Runtime's arena. A language model's memory follows from its file and its cache.
  constexpr size_t kCopiesWhileLoading = 8;
  const size_t working_bytes = file.kind == ModelKind::kTensor ? limits.max_run_bytes : SIZE_MAX;
  const size_t memory = std::min(working_bytes, SIZE_MAX / 4) + kCopiesWhileLoading * bytes;
  const auto timeout = limits.load_timeout * static_cast<int64_t>(1 + bytes / kGiB);

  std::stop_source give_up;
  const std::stop_callback on_stop(stop, [&] { give_up.request_stop(); });
  const Alarm on_deadline(Clock::now() + timeout, [&] { give_up.request_stop(); });
  const ChildCommand command{
      program, {"inspect", fmt::format("--trial={}", memory), "--device=cpu", "--threads=1", "--", file.path}};
  const ChildEnding ending = PORTENT_TRY(RunChild(command, hear, give_up.get_token()));
  PORTENT_TRY(Patience{.stop = stop}.Check());
  if (ending.signal != 0 && give_up.stop_requested()) {
    return Fail(Code::kInvalid, "it did not load in {:g} s; if it is only slow, raise --load-timeout",
                std::chrono::duration<double>(timeout).count());
  }
  if (ending.signal != 0) {
    return Fail(Code::kInvalid, "it crashed a trial load, so it is probably corrupt ({}: {:?})",
                strsignal(ending.signal), first_line.substr(first_line.rfind('/', first_line.find(':')) + 1));
  }
  if (ending.status != 0) return Fail(Code::kInvalid, "{}", Trimmed(reason));
  return {};
}

void BeginTrial(size_t memory_bytes) {
  ActAsChild();
  constexpr size_t kProgramBytes = 256 * kMiB;  // Threads' stacks count, used or not.
  size_t data_pages = 0;
  std::ifstream usage("/proc/self/statm");
  for (int field = 0; field < 6; ++field) usage >> data_pages;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, data_pages * getpagesize() + kProgramBytes + memory_bytes);
  setrlimit(RLIMIT_DATA, &limit);
}

}  // namespace portent

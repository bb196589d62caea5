#include "catalog/trial_load.h"

#include <cstring>

#include "base/child.h"
#include "base/text.h"

namespace portent {

Result<void> TryInChildProcess(const std::filesystem::path& program, const std::filesystem::path& file) {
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
  const ChildEnding ending =
      PORTENT_TRY(RunChild({program, {"inspect", "--trial", "--device=cpu", "--threads=1", "--", file}}, hear));
  if (ending.signal != 0) {
    return Fail(Code::kInvalid, "it crashed a trial load, so it is probably corrupt ({}: {:?})",
                strsignal(ending.signal), first_line.substr(first_line.rfind('/', first_line.find(':')) + 1));
  }
  if (ending.status != 0) return Fail(Code::kInvalid, "{}", Trimmed(reason));
  return {};
}

}  // namespace portent

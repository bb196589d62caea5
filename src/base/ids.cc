#include "base/ids.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <unistd.h>

namespace portent {

Result<std::string> NewId() {
  unsigned char bits[16];
  if (getentropy(bits, sizeof bits) != 0) return Fail(Code::kInternal, "the system has no source of random numbers");
  return fmt::format("{:02x}", fmt::join(bits, ""));
}

Result<std::string> NewOrderedId() {
  constexpr size_t kRandomDigits = 12;
  const auto now = duration_cast<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch());
  return fmt::format("{:016}-{}", now.count(), PORTENT_TRY(NewId()).substr(0, kRandomDigits));
}

std::string Rfc3339(std::time_t time) { return fmt::format("{:%FT%TZ}", fmt::gmtime(time)); }

}  // namespace portent

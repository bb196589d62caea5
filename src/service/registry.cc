#include "service/registry.h"

#include <fmt/ranges.h>
#include <openssl/rand.h>

namespace portent {

Result<std::string> NewId() {
  unsigned char bits[16];
  if (RAND_bytes(bits, sizeof bits) != 1) return Fail(Code::kInternal, "the system has no source of random numbers");
  return fmt::format("{:02x}", fmt::join(bits, ""));
}

}  // namespace portent

#include "base/folders.h"

#include <cstdlib>

namespace portent {
namespace {

std::filesystem::path Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::filesystem::path DefaultStateFolder() {
  const auto data = Variable("XDG_DATA_HOME");
  return (data.is_absolute() ? data : Variable("HOME") / ".local/share") / "portent";
}

}  // namespace portent

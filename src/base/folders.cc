#include "base/folders.h"

#include "base/environment.h"

namespace portent {

std::filesystem::path DefaultStateFolder() {
  const std::filesystem::path data = Variable("XDG_DATA_HOME");
  return (data.is_absolute() ? data : std::filesystem::path(Variable("HOME")) / ".local/share") / "portent";
}

}  // namespace portent

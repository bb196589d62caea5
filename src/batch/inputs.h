#pragma once

#include "base/files.h"
#include "batch/spec.h"

namespace portent {

struct InputFile {
  std::string name;  // As its pattern spelled it.
  uint64_t size;
  int64_t modified_ns;

  // Each fails if the file is no longer as it was listed.
  [[nodiscard]] Result<Descriptor> Open(const std::optional<Roots>& roots) const;
  [[nodiscard]] Result<void> CheckUnchanged(const Descriptor& file) const;
};

// The files that the patterns match, each once: pattern by pattern, and then in order of name. A folder stands for all
// that is under it, and ** for any depth of folders. Hidden files and the job's own outputs are left out.
Result<std::vector<InputFile>> ListInputs(const BatchSpec& spec);

}  // namespace portent

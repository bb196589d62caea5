#pragma once

#include <map>

#include "base/files.h"
#include "catalog/layout.h"

namespace portent {

// The files that loading a model reads, as they were at one moment: its own, external weights and settings.
class Stamp {
 public:
  Stamp() = default;
  explicit Stamp(const ModelFile& model);

  bool operator==(const Stamp&) const = default;

  [[nodiscard]] bool IsCurrent() const;
  [[nodiscard]] bool IsBeingWritten() const;
  [[nodiscard]] size_t bytes() const;
  // Those that exist.
  [[nodiscard]] std::vector<std::filesystem::path> Files() const;
  // Of what they hold now. It is the same for a copy under another name.
  [[nodiscard]] Result<std::string> Digest() const;

 private:
  std::map<std::filesystem::path, FileMark> marks_;
};

}  // namespace portent

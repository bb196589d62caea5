#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "catalog/hub/progress.h"
#include "catalog/hub/record.h"

namespace portent {

// The hidden folder, beside a model's own, in which its next version is put together.
// One process at a time holds it. Downloads outlive the object, to be resumed, unless they are discarded.
class Staging {
 public:
  // Waits for any other pull into `target` to end.
  static Result<std::unique_ptr<Staging>> Acquire(const std::filesystem::path& target, const PullProgress& progress);

  explicit Staging(const std::filesystem::path& target);
  ~Staging();

  [[nodiscard]] bool Exists() const { return exists(folder_); }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  // Where the downloads for `commit` go. Those for any other are deleted.
  [[nodiscard]] std::filesystem::path Downloads(const std::string& commit) const;
  // Starts empty, and becomes the target.
  [[nodiscard]] std::filesystem::path Assembly() const { return Scratch() / "model"; }
  [[nodiscard]] std::filesystem::path Scratch() const { return folder_ / "scratch"; }

  // Makes the assembly durable and puts it in the target's place in one step, with the user's files carried over.
  [[nodiscard]] Result<void> Install(const PullRecord& record) const;
  // Replaces only the target's record, in one step.
  [[nodiscard]] Result<void> UpdateRecord(const PullRecord& record) const;

  void DiscardDownloads() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path folder_;
  Descriptor lock_;  // Of `folder_`.
  bool held_ = false;
};

}  // namespace portent

#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "base/error.h"
#include "catalog/hub/progress.h"
#include "catalog/hub/repository.h"

namespace portent {

// One revision of a repository, whose files are downloaded on request into a local folder of the same layout.
// What an earlier run left in that folder is resumed. Must not outlive `hub` or `progress`.
class Snapshot {
 public:
  Snapshot(HubConnection& hub, Revision revision, Listing files, std::filesystem::path folder,
           const PullProgress& progress);

  [[nodiscard]] const std::string& Repository() const { return revision_.repository; }
  [[nodiscard]] const Listing& Files() const { return files_; }
  [[nodiscard]] const std::filesystem::path& Folder() const { return folder_; }

  // The local copy of the repository's file `path`, whole and with the hash that the hub lists.
  Result<std::filesystem::path> Fetch(const std::string& path);

 private:
  Result<void> Download(const std::string& path, const RemoteFile& remote);
  Result<void> Continue(const std::string& path, const RemoteFile& remote);

  HubConnection& hub_;
  Revision revision_;
  Listing files_;
  std::filesystem::path folder_;
  const PullProgress& progress_;
  std::set<std::string> verified_;
};

}  // namespace portent

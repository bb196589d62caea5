#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/error.h"
#include "catalog/hub/digest.h"
#include "catalog/hub/http.h"

namespace portent {

struct RemoteFile {
  uint64_t size = 0;
  Hash hash = Hash::kGitBlob;
  std::string digest;
};

// By path in the repository. The paths are the hub's text, and unchecked.
using Listing = std::map<std::string, RemoteFile>;

// A model repository at one commit, so that a push in the middle of a pull cannot mix two versions.
struct Revision {
  std::string repository;
  std::string commit;
};

// Where the main branch stands now.
Result<Revision> LatestRevision(HubConnection& hub, const std::string& repository);

Result<Listing> ListFiles(HubConnection& hub, const Revision& revision);

std::string FileUrl(const HubConnection& hub, const Revision& revision, const std::string& path);

}  // namespace portent

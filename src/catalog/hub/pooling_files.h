#pragma once

#include "catalog/hub/snapshot.h"
#include "catalog/hub/staging.h"

namespace portent {

// ONNX conversions of sentence-transformers models often leave out the files that say how to pool and how long a text
// may be. If the assembly's config.json names an original, of the same name under another owner, takes them from it.
Result<void> BorrowPoolingFiles(HubConnection& hub, const std::string& repository, const Staging& staging,
                                const PullProgress& progress);

}  // namespace portent

#pragma once

#include <filesystem>
#include <string>

#include "base/error.h"

namespace portent {

// The hub knows a file kept in Git LFS by its SHA-256, and any other by its id as a Git blob.
enum class Hash { kSha256, kGitBlob };

// In lower-case hexadecimal.
Result<std::string> DigestFile(const std::filesystem::path& file, Hash hash);

}  // namespace portent

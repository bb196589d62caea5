#include "catalog/deployment.h"

#include <fmt/std.h>

#include <algorithm>
#include <boost/url/parse.hpp>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/hub/pull.h"
#include "catalog/stamp.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHub = "hf://";
constexpr const char* kCopyName = "model";

bool IsInside(const fs::path& real_path, const fs::path& folder) {
  std::error_code gone;
  const fs::path root = fs::canonical(folder, gone);
  return !gone && std::ranges::mismatch(root, real_path).in1 == root.end();
}

// Follows links. What lies outside gets the same answer whether or not it exists.
Result<fs::path> ResolveAllowed(const fs::path& path, const DeploymentRoots& roots) {
  std::error_code unreadable;
  fs::path real = fs::weakly_canonical(path, unreadable);
  const auto holds_it = [&](const fs::path& root) { return IsInside(real, root); };
  if (std::ranges::any_of(roots.allowed, holds_it) && !holds_it(roots.copies)) return real;
  return Fail(Code::kInvalid,
              "{} is not under an allowed root; put it under one, or start the server with --allow-root",
              Quoted(path.native()));
}

Result<ModelFile> FindSource(std::string_view uri, const DeploymentRoots& roots) {
  fs::path path = uri;
  if (const auto url = boost::urls::parse_uri(uri); url && url->scheme() == "file" && url->host().empty()) {
    path = url->path();
  } else if (uri.starts_with("file:///")) {
    path = uri.substr(std::string_view("file://").size());
  } else if (uri.empty() || uri.contains("://")) {
    return Fail(Code::kInvalid, "deploymentUri is {}, but must be a folder on the server, or hf://ORG/REPO",
                Quoted(uri));
  }
  if (path.native().contains('\0')) return Fail(Code::kInvalid, "deploymentUri has a NUL in it");
  if (!roots.allowed.empty()) path = roots.allowed.front() / path;
  return FindModelIn(PORTENT_TRY(ResolveAllowed(path, roots))).transform_error([](const Error& error) {
    return Error{Code::kInvalid, "deploymentUri: " + error.message};
  });
}

Result<void> CopyTree(const fs::path& from, const fs::path& to, const DeploymentRoots& roots, size_t depth,
                      const std::stop_token& stop) {
  constexpr size_t kDeepest = 8;
  if (depth > kDeepest) return Fail(Code::kInvalid, "{:?} is more than {} folders deep", from, kDeepest);
  fs::create_directories(to);
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    PORTENT_TRY(Patience{.stop = stop}.Check());
    const fs::path name = entry.path().filename();
    if (name.native().starts_with('.')) continue;
    const fs::path real = PORTENT_TRY(ResolveAllowed(entry.path(), roots));
    // Beside a model, a folder that holds another is a version or a model of its own.
    if (fs::is_directory(real) && !FindModelIn(real)) {
      PORTENT_TRY(CopyTree(real, to / name, roots, depth + 1, stop));
    } else if (fs::is_regular_file(real)) {
      fs::copy_file(real, to / name);
    }
  }
  return {};
}

PullRequest ToPullRequest(std::string_view uri, const fs::path& folder) {
  return {.repository = std::string(uri.substr(kHub.size())), .into = folder, .name = kCopyName};
}

}  // namespace

Result<void> CheckDeploymentUri(std::string_view uri, const DeploymentRoots& roots) {
  if (uri.starts_with(kHub)) return CheckRepositoryName(uri.substr(kHub.size()));
  return FindSource(uri, roots).transform([](const ModelFile& /*found*/) {});
}

Result<ModelFile> CopyDeployment(std::string_view uri, const DeploymentRoots& roots, const fs::path& folder,
                                 const std::stop_token& stop) try {
  if (uri.starts_with(kHub)) {
    HubSettings settings = PORTENT_TRY(HubSettings::FromEnvironment());
    settings.stop = stop;
    PORTENT_TRY(Pull(ToPullRequest(uri, folder), settings, {}));
  } else {
    const ModelFile source = PORTENT_TRY(FindSource(uri, roots));
    const Stamp stamp(source);
    fs::remove_all(folder);
    PORTENT_TRY(CopyTree(source.path.parent_path(), folder / kCopyName, roots, 0, stop));
    if (stamp.IsBeingWritten() || !stamp.IsCurrent()) {
      return Fail(Code::kNotNow, "{} was being written as it was copied; wait until it is complete", Quoted(uri));
    }
  }
  PORTENT_TRY(SyncTree(folder));
  PORTENT_TRY(Sync(folder.parent_path()));
  return FindDeployed(folder);
} catch (const fs::filesystem_error& error) {
  return Fail(Code::kInternal, "cannot copy {:?}: {}", error.path1(), error.code().message());
}

Result<ModelFile> FindDeployed(const fs::path& folder) { return FindModelIn(folder / kCopyName); }

}  // namespace portent

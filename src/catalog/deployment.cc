#include "catalog/deployment.h"

#include <fmt/std.h>

#include "base/clock.h"
#include "base/text.h"
#include "catalog/hub/pull.h"
#include "catalog/stamp.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHub = "hf://";
constexpr const char* kCopyName = "model";

Result<ModelFile> FindSource(std::string_view uri, const Roots& roots) {
  if (roots.Locate(uri)) return FindModelUnder(roots, "deploymentUri", uri);
  return Fail(Code::kInvalid, "deploymentUri is {}, but must be a folder on the server, or hf://ORG/REPO", Quoted(uri));
}

Result<void> CopyTree(const fs::path& from, const fs::path& to, const Roots& roots, size_t depth,
                      const std::stop_token& stop) {
  constexpr size_t kDeepest = 8;
  if (depth > kDeepest) return Fail(Code::kInvalid, "{:?} is more than {} folders deep", from, kDeepest);
  fs::create_directories(to);
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    PORTENT_TRY(Patience{.stop = stop}.Check());
    const fs::path name = entry.path().filename();
    if (name.native().starts_with('.')) continue;
    const fs::path real = PORTENT_TRY(roots.Resolve(entry.path()));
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

Result<ModelFile> FindModelUnder(const Roots& roots, std::string_view field, std::string_view uri) {
  const std::optional<fs::path> folder = roots.Locate(uri);
  if (!folder) return Fail(Code::kInvalid, "{} is {}, but must be a folder on the server", field, Quoted(uri));
  return FindModelIn(PORTENT_TRY(roots.Resolve(*folder))).transform_error([&](const Error& error) {
    return Error{Code::kInvalid, fmt::format("{}: {}", field, error.message)};
  });
}

Result<void> CheckDeploymentUri(std::string_view uri, const Roots& roots) {
  if (uri.starts_with(kHub)) return CheckRepositoryName(uri.substr(kHub.size()));
  return FindSource(uri, roots).transform([](const ModelFile& /*found*/) {});
}

Result<ModelFile> CopyDeployment(std::string_view uri, const Roots& roots, const fs::path& folder,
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

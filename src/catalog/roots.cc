#include "catalog/roots.h"

#include <algorithm>
#include <boost/url/parse.hpp>

#include "base/text.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

bool IsInside(const fs::path& real_path, const fs::path& folder) {
  std::error_code gone;
  const fs::path root = fs::canonical(folder, gone);
  return !gone && std::ranges::mismatch(root, real_path).in1 == root.end();
}

}  // namespace

std::optional<fs::path> Roots::Locate(std::string_view uri) const {
  fs::path path = uri;
  if (const auto url = boost::urls::parse_uri(uri);
      url && url->scheme() == "file" && url->host().empty() && !url->has_query() && !url->has_fragment()) {
    path = url->path();
  } else if (uri.starts_with("file:///")) {
    path = uri.substr(std::string_view("file://").size());
  } else if (uri.empty() || uri.contains("://")) {
    return std::nullopt;
  }
  if (path.native().contains('\0')) return std::nullopt;
  return allowed.empty() ? path : fs::absolute(allowed.front()) / path;
}

Result<fs::path> Roots::Resolve(const fs::path& path) const {
  std::error_code unreadable;
  // Twice, since in "absent/../link" the first only removes the dots.
  fs::path real = fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, unreadable), unreadable), unreadable);
  const auto holds_it = [&](const fs::path& root) { return IsInside(real, root); };
  if (std::ranges::any_of(allowed, holds_it) && !holds_it(withheld)) return real;
  return Fail(Code::kInvalid,
              "{} is not under an allowed root; put it under one, or start the server with --allow-root",
              Quoted(path.native()));
}

Result<void> Roots::CheckDirect(const fs::path& path) const {
  PORTENT_TRY(Resolve(path));
  if (!std::ranges::contains(path, "..")) return {};
  return Fail(Code::kInvalid, R"({} has ".." in it; spell it without)", Quoted(path.native()));
}

}  // namespace portent

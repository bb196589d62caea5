#include "batch/inputs.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "batch/job_folder.h"

namespace portent {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

int64_t ModifiedAt(const struct stat& facts) { return facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec; }

std::string Escaped(std::string_view name) {
  std::string pattern;
  for (const char c : name) pattern.append(std::string_view("*?[]{},\\").contains(c) ? "\\" : "").push_back(c);
  return pattern;
}

constexpr double kMostSpellings = 10'000;

// At most so many. glob() tries every one, and thirty pairs of braces make a billion.
double CountSpellings(std::string_view pattern) {
  double count = 1;
  for (const auto group : std::views::split(pattern, '{') | std::views::drop(1)) {
    count *= static_cast<double>(1 + std::ranges::count(group, ','));
  }
  return count;
}

// Throws filesystem_error if a folder can't be listed.
class Matcher {
 public:
  explicit Matcher(const std::optional<Roots>& roots) : roots_(roots) {}

  Result<Names> Files(const std::string& pattern) {
    Names files;
    std::error_code absent;
    // The shell may have expanded it already, to a name with brackets in it.
    for (const std::string& name : fs::exists(pattern, absent) ? Names{pattern} : PORTENT_TRY(Match(pattern))) {
      PORTENT_TRY(Walk(name, 0, /*wants_folders=*/false, files));
    }
    std::ranges::sort(files);
    return files;
  }

 private:
  Result<Names> Match(const std::string& pattern) {
    const size_t stars = ("/" + pattern + "/").find("/**/");
    if (stars == std::string::npos) return Glob(pattern);
    Names folders;
    for (const std::string& top : stars == 0 ? Names{""} : PORTENT_TRY(Glob(pattern.substr(0, stars)))) {
      PORTENT_TRY(Walk(top, 0, /*wants_folders=*/true, folders));
    }
    const std::string rest = pattern.size() > stars + 3 ? pattern.substr(stars + 3) : "*";
    if (rest.contains("**")) return Fail(Code::kInvalid, "{:?} may have ** only once", pattern);
    Names names;
    for (const std::string& folder : folders) names.append_range(PORTENT_TRY(Glob(fs::path(Escaped(folder)) / rest)));
    return names;
  }

  static Result<Names> Glob(const std::string& pattern) {
    if (CountSpellings(pattern) > kMostSpellings) {
      return Fail(Code::kInvalid, "the braces in {:?} give over {} patterns; use * or [...]", pattern, kMostSpellings);
    }
    const auto is_grave = [](const char* /*folder*/, int cause) { return cause != ENOENT && cause != ENOTDIR ? 1 : 0; };
    glob_t found{};
    const int status = glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, is_grave, &found);
    Names names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    if (status != 0 && status != GLOB_NOMATCH) return Fail(Code::kInvalid, "cannot list a folder of {:?}", pattern);
    return names;
  }

  Result<void> Walk(const std::string& name, size_t depth, bool wants_folders, Names& out) {
    constexpr size_t kDeepest = 32;
    const fs::path path = name.empty() ? "." : name;
    if (roots_) PORTENT_TRY(roots_->CheckDirect(path));
    const bool is_folder = fs::is_directory(path);
    if (is_folder == wants_folders) out.push_back(name);
    if (!is_folder) return {};
    if (depth == kDeepest)
      return Fail(Code::kInvalid, "{:?} is over {} folders deep; does a link loop?", name, kDeepest);
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      const fs::path inner = entry.path().filename();
      if (inner.native().starts_with('.') || (wants_folders && !entry.is_directory())) continue;
      PORTENT_TRY(Walk(name / inner, depth + 1, wants_folders, out));
    }
    return {};
  }

  const std::optional<Roots>& roots_;
};

Result<Names> MatchFiles(const std::string& pattern, const BatchSpec& spec) try {
  Names names = PORTENT_TRY(Matcher(spec.roots).Files(pattern));
  std::erase_if(names, [&](const std::string& name) { return IsJobOutput(name, spec.output); });
  if (names.empty()) return Fail(Code::kNotFound, "no file matches {:?}", pattern);
  return names;
} catch (const fs::filesystem_error& error) {
  return Fail(Code::kInvalid, "cannot read {:?}: {}", error.path1().string(), error.code().message());
}

}  // namespace

Result<std::vector<InputFile>> ListInputs(const BatchSpec& spec) {
  std::vector<InputFile> files;
  std::unordered_set<std::string> seen;
  std::map<fs::path, fs::path> real_folders;
  for (const std::string& pattern : spec.inputs) {
    Result<Names> names = MatchFiles(pattern, spec);
    if (!names && spec.roots) {  // One answer for every cause, or it would tell what lies outside.
      return Fail(Code::kInvalid, "{:?} must match at least one file, and only what can be read under an allowed root",
                  pattern);
    }
    for (std::string& name : PORTENT_TRY(std::move(names))) {
      // A linked folder has the same files. A linked file may stand for another with the same content.
      const fs::path path = fs::absolute(name);
      fs::path& folder = real_folders[path.parent_path()];
      if (folder.empty()) folder = fs::canonical(path.parent_path());
      if (!seen.insert(folder / path.filename()).second) continue;
      struct stat facts{};
      if (stat(name.c_str(), &facts) != 0) return SystemFault("read", name);
      if (!S_ISREG(facts.st_mode)) {
        return Fail(Code::kInvalid, "{:?} is not a regular file; for a pipe, use portent predict", name);
      }
      files.push_back({std::move(name), static_cast<uint64_t>(facts.st_size), ModifiedAt(facts)});
    }
  }
  return files;
}

Result<Descriptor> InputFile::Open(const std::optional<Roots>& roots) const {
  Descriptor file(name, O_RDONLY | O_NONBLOCK);
  if (!file) return SystemFault("open", name);
  // By where it really is, since a link may have been changed.
  if (roots && !roots->Resolve(fmt::format("/proc/self/fd/{}", file.get()))) {
    return Fail(Code::kInvalid, "{:?} is no longer under an allowed root", name);
  }
  PORTENT_TRY(CheckUnchanged(file));
  return file;
}

Result<void> InputFile::CheckUnchanged(const Descriptor& file) const {
  struct stat facts{};
  if (fstat(file.get(), &facts) != 0) return SystemFault("read", name);
  if (std::cmp_equal(facts.st_size, size) && ModifiedAt(facts) == modified_ns) return {};
  return Fail(Code::kNotNow, "{:?} changed while the job ran; once it is complete, run the job into a new folder",
              name);
}

}  // namespace portent

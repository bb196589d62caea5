#include "catalog/layout.h"

#include <fmt/ranges.h>
#include <fmt/std.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <cstring>
#include <map>

#include "base/spelling.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOnlyVersion = "1";

std::optional<ModelKind> KindOf(const fs::path& path) {
  if (boost::iequals(path.extension().native(), ".onnx")) return ModelKind::kTensor;
  if (boost::iequals(path.extension().native(), ".gguf")) return ModelKind::kLanguage;
  return std::nullopt;
}

struct Listing {
  std::vector<ModelFile> files;
  std::vector<fs::path> folders;
};

Result<Listing> List(const fs::path& folder) {
  Listing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code broken_link;
    if (entry->path().filename().native().starts_with('.')) continue;
    if (entry->is_directory(broken_link)) {
      listing.folders.push_back(entry->path());
    } else if (const auto kind = KindOf(entry->path())) {
      listing.files.push_back({entry->path(), *kind});
    }
  }
  if (error) return Fail(Code::kNotFound, "cannot read the folder {:?}: {}", folder, error.message());
  return listing;
}

Result<ModelFile> TheOnlyOne(const std::vector<ModelFile>& files, const fs::path& base) {
  if (files.size() == 1) {
    std::error_code broken_link;
    if (!fs::is_other(files.front().path, broken_link)) return files.front();
    return Fail(Code::kInvalid, "{:?} is not a regular file", files.front().path);
  }
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const ModelFile& file : files) paths.push_back(file.path.lexically_relative(base));
  std::ranges::sort(paths);
  return Fail(Code::kInvalid, "{} could each be this model; keep one, or give each its own folder", paths);
}

// What FindOneModel would take in place of `name`: the models in `models`, and the files and folders beside it.
std::vector<std::string> NamesLike(const fs::path& name, const fs::path& models) {
  std::vector<std::string> names;
  for (const FoundVersion& found : FindModels(models).value_or({})) names.push_back(found.model);
  const fs::path folder = name.parent_path();
  const Listing beside = List(folder / ".").value_or({});
  for (const ModelFile& file : beside.files) names.push_back(folder / file.path.filename());
  for (const fs::path& inner : beside.folders) names.push_back(folder / inner.filename());
  return names;
}

}  // namespace

Result<std::vector<FoundVersion>> FindModels(const fs::path& path) {
  std::map<std::pair<std::string, std::string>, std::vector<ModelFile>> claims;
  std::vector<FoundVersion> found;
  const auto claim = [&](const fs::path& folder, const std::string& model, const std::string& version) {
    Result<Listing> listing = List(folder);
    if (!listing) found.push_back({model, version, std::unexpected(listing.error())});
    if (listing && !listing->files.empty()) claims[{model, version}].append_range(listing->files);
    return listing.value_or(Listing{}).folders;
  };

  std::error_code error;
  Listing top;
  if (fs::is_regular_file(path, error)) {
    const auto kind = KindOf(path);
    if (!kind) return Fail(Code::kInvalid, "{:?} is not a model: its name must end in .onnx or .gguf", path);
    top.files = {{path, *kind}};
  } else {
    top = PORTENT_TRY(List(path));
  }
  for (const ModelFile& file : top.files) claims[{file.path.stem(), std::string(kOnlyVersion)}].push_back(file);
  for (const fs::path& model : top.folders) {
    for (const fs::path& version : claim(model, model.filename(), std::string(kOnlyVersion))) {
      // Triton keeps a graph and its external weights in a folder named model.onnx.
      for (const fs::path& inner : claim(version, model.filename(), version.filename())) {
        if (inner.filename() == "model.onnx") claim(inner, model.filename(), version.filename());
      }
    }
  }

  for (const auto& [name, files] : claims) found.push_back({name.first, name.second, TheOnlyOne(files, path)});
  return found;
}

Result<ModelFile> FindModelIn(const fs::path& folder) {
  const Listing listing = PORTENT_TRY(List(folder));
  if (listing.files.empty()) return Fail(Code::kNotFound, "{:?} has no .onnx or .gguf file directly in it", folder);
  return TheOnlyOne(listing.files, folder);
}

Result<ModelFile> FindOneModel(const fs::path& name, const fs::path& models) {
  std::error_code error;
  if (fs::is_regular_file(name, error)) return PORTENT_TRY(FindModels(name)).front().file;
  const fs::path folder = fs::is_directory(name, error) ? fs::canonical(name, error) : models / name;
  std::vector<FoundVersion> found = FindModels(folder.parent_path()).value_or({});
  std::erase_if(found, [&](const FoundVersion& version) { return version.model != folder.filename(); });
  if (found.empty()) {
    return Fail(Code::kNotFound, "{:?} is not a model's file or folder, nor a model in {:?}{}", name, models,
                DidYouMean(name.native(), NamesLike(name, models)));
  }
  return std::ranges::max(found, VersionOrder(), &FoundVersion::version).file;
}

bool VersionOrder::operator()(const std::string& a, const std::string& b) const {
  const auto is_numbered = [](const std::string& name) {
    return name.find_first_of("0123456789") == (name.starts_with('v') || name.starts_with('V') ? 1 : 0);
  };
  if (is_numbered(a) != is_numbered(b)) return is_numbered(b);
  const auto digits = [&](const std::string& name) {
    return name.c_str() + (is_numbered(name) ? name.find_first_of("0123456789") : 0);
  };
  const int order = strverscmp(digits(a), digits(b));
  return order != 0 ? order < 0 : a < b;
}

}  // namespace portent

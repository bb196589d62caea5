#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

enum class ModelKind { kTensor, kLanguage };

struct ModelFile {
  std::filesystem::path path;
  ModelKind kind;

  bool operator==(const ModelFile&) const = default;
};

struct FoundVersion {
  std::string model;
  std::string version;
  Result<ModelFile> file;  // An error if the folder leaves it unclear which file is meant.
};

// A model is NAME.onnx, NAME.gguf, NAME/ holding one such file, or NAME/VERSION/ holding one. The first three are
// version "1". `path` is a folder of models, or one model file. Names that start with a dot are passed over.
Result<std::vector<FoundVersion>> FindModels(const std::filesystem::path& path);

// The one model file that is directly in `folder`.
Result<ModelFile> FindModelIn(const std::filesystem::path& folder);

// The highest version of the model that is the file or folder `name`, or else that has this name among `models`.
Result<ModelFile> FindOneModel(const std::filesystem::path& name, const std::filesystem::path& models);

// Compares runs of digits by value, so that v10 comes after v9. Names such as "backup" come before any number.
struct VersionOrder {
  bool operator()(const std::string& a, const std::string& b) const;
};

}  // namespace portent

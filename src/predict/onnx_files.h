#pragma once

#include <core/session/onnxruntime_cxx_api.h>

#include <filesystem>
#include <memory>

#include "base/bytes.h"
#include "base/error.h"

namespace portent {

// A model's files while it loads. ONNX Runtime would map those with weights, and one that was overwritten later would
// then change the answers, or crash us.
class OnnxFiles {
 public:
  // Fails if a file of weights lies outside the model's folder.
  static Result<OnnxFiles> Read(const std::filesystem::path& model);

  // The file to open a session from, with `options`. This object must last until that is done.
  const std::filesystem::path& Prepare(Ort::SessionOptions& options);

  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  Result<void> CopyAside(const std::filesystem::path& model);

  std::filesystem::path graph_;
  std::vector<std::string> names_;
  std::vector<Bytes> contents_;
  std::shared_ptr<void> copies_;  // Removes their folder.
  size_t bytes_ = 0;
};

}  // namespace portent

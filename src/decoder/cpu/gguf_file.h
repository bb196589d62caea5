#pragma once

#include <ggml-cpp.h>

#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace portent {

// The metadata of a GGUF file, and its tensors' bytes on demand.
class GgufFile {
 public:
  // Fails if the file is malformed or shorter than its tensors need.
  static Result<GgufFile> Open(const std::filesystem::path& path);

  [[nodiscard]] std::vector<std::string_view> Keys() const;
  [[nodiscard]] std::optional<double> Number(const std::string& key) const;
  [[nodiscard]] std::optional<std::string_view> Text(const std::string& key) const;
  [[nodiscard]] std::span<const uint32_t> Counts(const std::string& key) const;  // Empty unless it is a list of them.

  [[nodiscard]] std::vector<const ggml_tensor*> Tensors() const;
  [[nodiscard]] const ggml_tensor* Find(const std::string& name) const;

  // Fills `out` from `offset` bytes into the tensor. Any thread may call it.
  [[nodiscard]] bool Read(const ggml_tensor& tensor, size_t offset, std::span<std::byte> out) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  [[nodiscard]] size_t Start(const ggml_tensor& tensor) const;

  std::unique_ptr<std::FILE, Close> file_;
  gguf_context_ptr metadata_;
  ggml_context_ptr tensors_;
};

}  // namespace portent

#include "decoder/cpu/gguf_file.h"

#include <unistd.h>

#include <cstring>

#include "base/text.h"
#include "decoder/llama/library.h"

namespace portent {

Result<GgufFile> GgufFile::Open(const std::filesystem::path& path) {
  StartLlama();
  GgufFile gguf;
  gguf.file_.reset(std::fopen(path.c_str(), "rbe"));
  if (!gguf.file_) return Fail(Code::kInvalid, "cannot open it: {}", std::strerror(errno));

  const LlamaErrors errors;
  ggml_context* tensors = nullptr;
  gguf.metadata_.reset(gguf_init_from_file_ptr(gguf.file_.get(), {.no_alloc = true, .ctx = &tensors}));
  if (!gguf.metadata_) return Fail(Code::kInvalid, "it is not a valid GGUF file: {}", ToValidUtf8(errors.Cause()));
  gguf.tensors_.reset(tensors);

  const auto size = static_cast<size_t>(lseek(fileno(gguf.file_.get()), 0, SEEK_END));
  for (const ggml_tensor* tensor : gguf.Tensors()) {
    if (gguf.Start(*tensor) + ggml_nbytes(tensor) > size) {
      return Fail(Code::kInvalid,
                  "the file is cut short: it ends at byte {}, before the end of tensor {}; get it again", size,
                  Quoted(tensor->name));
    }
  }
  return gguf;
}

std::vector<std::string_view> GgufFile::Keys() const {
  std::vector<std::string_view> keys(gguf_get_n_kv(metadata_.get()));
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = gguf_get_key(metadata_.get(), static_cast<int64_t>(i));
  return keys;
}

// ggml aborts if asked for a value of the wrong type.
std::optional<double> GgufFile::Number(const std::string& key) const {
  const int64_t id = gguf_find_key(metadata_.get(), key.c_str());
  const gguf_type type = id < 0 ? GGUF_TYPE_COUNT : gguf_get_kv_type(metadata_.get(), id);
  if (type == GGUF_TYPE_UINT32) return gguf_get_val_u32(metadata_.get(), id);
  if (type == GGUF_TYPE_FLOAT32) return gguf_get_val_f32(metadata_.get(), id);
  return std::nullopt;
}

std::optional<std::string_view> GgufFile::Text(const std::string& key) const {
  const int64_t id = gguf_find_key(metadata_.get(), key.c_str());
  if (id < 0 || gguf_get_kv_type(metadata_.get(), id) != GGUF_TYPE_STRING) return std::nullopt;
  return gguf_get_val_str(metadata_.get(), id);
}

std::span<const uint32_t> GgufFile::Counts(const std::string& key) const {
  const int64_t id = gguf_find_key(metadata_.get(), key.c_str());
  if (id < 0 || gguf_get_kv_type(metadata_.get(), id) != GGUF_TYPE_ARRAY) return {};
  const gguf_type type = gguf_get_arr_type(metadata_.get(), id);
  if (type != GGUF_TYPE_UINT32 && type != GGUF_TYPE_INT32) return {};
  return {static_cast<const uint32_t*>(gguf_get_arr_data(metadata_.get(), id)), gguf_get_arr_n(metadata_.get(), id)};
}

std::vector<const ggml_tensor*> GgufFile::Tensors() const {
  std::vector<const ggml_tensor*> tensors;
  for (auto* tensor = ggml_get_first_tensor(tensors_.get()); tensor;
       tensor = ggml_get_next_tensor(tensors_.get(), tensor)) {
    tensors.push_back(tensor);
  }
  return tensors;
}

const ggml_tensor* GgufFile::Find(const std::string& name) const {
  return ggml_get_tensor(tensors_.get(), name.c_str());
}

size_t GgufFile::Start(const ggml_tensor& tensor) const {
  return gguf_get_data_offset(metadata_.get()) +
         gguf_get_tensor_offset(metadata_.get(), gguf_find_tensor(metadata_.get(), tensor.name));
}

bool GgufFile::Read(const ggml_tensor& tensor, size_t offset, std::span<std::byte> out) const {
  const auto position = static_cast<off_t>(Start(tensor) + offset);
  return std::cmp_equal(pread(fileno(file_.get()), out.data(), out.size(), position), out.size());
}

}  // namespace portent

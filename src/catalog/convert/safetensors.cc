#include "catalog/convert/safetensors.h"

#include <fstream>
#include "catalog/convert/unsupported.h"

#include "base/json_file.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

std::unexpected<Error> Corrupt(const fs::path& file, std::string_view fault) {
  return Fail(Code::kRejected, "{:?} is not a valid safetensors file: {}", file.filename().string(), fault);
}

Result<ggml_type> ElementType(const std::string& name, const Json& dtype) {
  if (dtype == "F32") return GGML_TYPE_F32;
  if (dtype == "F16") return GGML_TYPE_F16;
  if (dtype == "BF16") return GGML_TYPE_BF16;
  return Unsupported("the checkpoint", fmt::format("the dtype of {:?}", name), dtype);
}

// The offsets in `entry` count from `data_start`, the end of the header.
Result<StoredTensor> Locate(const fs::path& file, const std::string& name, const Json& entry, uint64_t data_start,
                            uint64_t data_bytes) {
  StoredTensor tensor{.file = file, .type = PORTENT_TRY(ElementType(name, entry.at("dtype")))};
  tensor.bytes = ggml_type_size(tensor.type);
  for (const Json& size : entry.at("shape")) {
    if (!size.is_number_unsigned() || __builtin_mul_overflow(tensor.bytes, size.get<uint64_t>(), &tensor.bytes)) {
      return Corrupt(file, fmt::format("{:?} has the impossible shape {}", name, Shown(entry.at("shape"))));
    }
    tensor.shape.push_back(size.get<int64_t>());
  }
  const Json& offsets = entry.at("data_offsets");
  const auto [begin, end] = offsets.get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > data_bytes) {
    return Corrupt(file,
                   fmt::format("{:?} lies at {}, outside the {} bytes of data", name, Shown(offsets), data_bytes));
  }
  if (end - begin != tensor.bytes) {
    return Corrupt(file, fmt::format("{:?} has {} bytes, but its shape needs {}", name, end - begin, tensor.bytes));
  }
  tensor.offset = data_start + begin;
  return tensor;
}

Result<void> IndexShard(const fs::path& file, StoredTensors& tensors) {
  std::ifstream in(file, std::ios::binary);
  uint64_t header_bytes = 0;
  if (!in.read(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes)) return Corrupt(file, "it has no header");
  const uint64_t rest = fs::file_size(file) - sizeof header_bytes;
  if (header_bytes > std::min(rest, kMaxHeaderBytes)) {
    return Corrupt(file, fmt::format("its header claims {} bytes", header_bytes));
  }
  std::string text(header_bytes, '\0');
  in.read(text.data(), std::ssize(text));

  const std::string source = fmt::format("the safetensors header of {:?}", file.filename().string());
  const Json header = PORTENT_TRY(ParseJson(text, source));
  return ReadingJson(source, [&]() -> Result<void> {
    const uint64_t data_start = sizeof header_bytes + header_bytes;
    std::multimap<uint64_t, uint64_t> extents;
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const StoredTensor tensor = PORTENT_TRY(Locate(file, name, entry, data_start, rest - header_bytes));
      if (tensor.bytes > 0) extents.emplace(tensor.offset, tensor.bytes);
      if (!tensors.emplace(name, tensor).second) return Corrupt(file, fmt::format("another shard has {:?} too", name));
    }
    uint64_t next = data_start;
    for (const auto& [offset, bytes] : extents) {
      if (offset < next) return Corrupt(file, fmt::format("two tensors overlap at byte {}", offset));
      next = offset + bytes;
    }
    return {};
  });
}

}  // namespace

Result<StoredTensors> IndexSafetensors(std::span<const fs::path> shards) {
  StoredTensors tensors;
  for (const fs::path& shard : shards) PORTENT_TRY(IndexShard(shard, tensors));
  return tensors;
}

Result<std::vector<char>> ReadTensor(const StoredTensor& tensor) {
  std::vector<char> bytes(tensor.bytes);
  std::ifstream in(tensor.file, std::ios::binary);
  if (!in.seekg(static_cast<std::streamoff>(tensor.offset)).read(bytes.data(), std::ssize(bytes))) {
    return Fail(Code::kInternal, "cannot read {:?} at byte {}", tensor.file.string(), tensor.offset);
  }
  return bytes;
}

}  // namespace portent

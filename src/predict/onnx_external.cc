#include "predict/onnx_external.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>

namespace portent {
namespace {

enum Message { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor, kEntry };

struct Edge {
  Message parent;
  uint64_t field;
  Message child;
};

// Every way that onnx.proto leads from a model to an entry of a tensor's external_data.
constexpr std::array<Edge, 17> kEdges{{
    {kModel, 7, kGraph},
    {kModel, 25, kFunction},
    {kFunction, 7, kNode},
    {kFunction, 11, kAttribute},
    {kGraph, 1, kNode},
    {kGraph, 5, kTensor},
    {kGraph, 15, kSparseTensor},
    {kNode, 5, kAttribute},
    {kAttribute, 5, kTensor},
    {kAttribute, 6, kGraph},
    {kAttribute, 10, kTensor},
    {kAttribute, 11, kGraph},
    {kAttribute, 22, kSparseTensor},
    {kAttribute, 23, kSparseTensor},
    {kSparseTensor, 1, kTensor},
    {kSparseTensor, 2, kTensor},
    {kTensor, 13, kEntry},
}};
constexpr uint64_t kEntryKey = 1;
constexpr uint64_t kEntryValue = 2;
constexpr uint64_t kMaxEntryBytes = 4096;
constexpr int kMaxDepth = 100;
constexpr int kDepthInMainGraph = 3;  // Of an entry: the graph, an initializer, the entry.

enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

class Walker {
 public:
  explicit Walker(std::istream& in) : in_(in) {}

  // Reads a message from the current position up to `end`.
  Result<void> Walk(Message message, uint64_t end, int depth) {
    std::map<uint64_t, std::string> entry;
    while (position_ < end) {
      const uint64_t tag = PORTENT_TRY(Varint());
      const uint64_t field = tag >> 3;
      const uint64_t size = PORTENT_TRY(PayloadSize(tag & 7));
      if (position_ > end || size > end - position_ || depth > kMaxDepth) return Malformed();
      const uint64_t next = position_ + size;
      const auto* edge = std::ranges::find_if(kEdges, [&](Edge e) { return e.parent == message && e.field == field; });
      if (edge != kEdges.end()) {
        PORTENT_TRY(Walk(edge->child, next, depth + 1));
      } else if (message == kEntry) {
        if (size > kMaxEntryBytes) return Malformed();
        std::string& text = entry[field] = std::string(size, '\0');
        in_.read(text.data(), std::ssize(text));
      } else if (size > 0) {
        in_.seekg(static_cast<std::streamoff>(next));
      }
      position_ = next;
    }
    if (entry[kEntryKey] != "location") return {};
    locations.insert(entry[kEntryValue]);
    has_nested = has_nested || depth > kDepthInMainGraph;
    return {};
  }

  Result<void> WalkModel() {
    const std::streamoff size = in_.seekg(0, std::ios::end).tellg();
    in_.seekg(0);
    return Walk(kModel, size, 0);
  }

  std::set<std::string> locations;
  bool has_nested = false;

 private:
  [[nodiscard]] std::unexpected<Error> Malformed() const {
    return Fail(Code::kRejected, "it stops being ONNX at byte {}", position_);
  }

  Result<uint64_t> Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const int byte = in_.get();
      if (byte < 0) break;
      ++position_;
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return Malformed();
  }

  // How many bytes of the field are left once this returns.
  Result<uint64_t> PayloadSize(uint64_t wire_type) {
    switch (wire_type) {
      case kVarint:
        return Varint().transform([](uint64_t) { return uint64_t{0}; });
      case kFixed64:
        return 8;
      case kSized:
        return Varint();
      case kFixed32:
        return 4;
      default:
        return Malformed();
    }
  }

  std::istream& in_;
  uint64_t position_ = 0;
};

}  // namespace

Result<std::set<std::string>> ExternalDataFiles(std::istream& model) {
  Walker walker(model);
  return walker.WalkModel().transform([&] { return std::move(walker.locations); });
}

Result<bool> HasNestedExternalData(std::istream& model) {
  Walker walker(model);
  return walker.WalkModel().transform([&] { return walker.has_nested; });
}

}  // namespace portent

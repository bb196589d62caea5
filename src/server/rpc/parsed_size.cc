#include "server/rpc/parsed_size.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

namespace portent {
namespace {

using google::protobuf::FieldDescriptor;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr size_t kFieldBytes = 64;
constexpr size_t kMessageBytes = 192;

size_t ContentSize(std::string_view content, const FieldDescriptor* field) {
  if (field == nullptr) return content.size();
  // Our messages don't contain themselves, so this goes only as deep as their definitions.
  if (field->message_type() != nullptr) return kMessageBytes + ParsedSize(content, field->message_type());
  const auto wire_type = Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field->type()));
  if (wire_type != Wire::WIRETYPE_VARINT) return content.size();
  return sizeof(int64_t) * std::ranges::count_if(content, [](char byte) { return (byte & 0x80) == 0; });
}

}  // namespace

size_t ParsedSize(std::string_view message, const google::protobuf::Descriptor* type) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                                            static_cast<int>(message.size()));
  size_t total = 0;
  while (const uint32_t tag = in.ReadTag()) {
    total += kFieldBytes;
    const Wire::WireType wire_type = Wire::GetTagWireType(tag);
    if (wire_type == Wire::WIRETYPE_LENGTH_DELIMITED) {
      int size = 0;
      if (!in.ReadVarintSizeAsInt(&size)) break;
      const FieldDescriptor* field = type != nullptr ? type->FindFieldByNumber(Wire::GetTagFieldNumber(tag)) : nullptr;
      total += ContentSize(message.substr(in.CurrentPosition(), size), field);
      if (!in.Skip(size)) break;
    } else if (wire_type != Wire::WIRETYPE_START_GROUP && wire_type != Wire::WIRETYPE_END_GROUP) {
      if (!Wire::SkipField(&in, tag)) break;  // A group is not skipped, since its fields count too.
    }
  }
  return total;
}

}  // namespace portent

#include "server/rpc/method.h"

#include <google/protobuf/json/json.h>

namespace portent {

std::span<const Method> AllMethods() {
  static const std::vector<Method> all = [] {
    std::vector<Method> methods;
    for (const auto group : {PredictionMethods, SessionMethods, ReflectionMethods}) methods.append_range(group());
    return methods;
  }();
  return all;
}

Bytes Serialized(const google::protobuf::MessageLite& message) {
  Bytes out;
  auto* start = reinterpret_cast<uint8_t*>(out.Reserve(message.ByteSizeLong()));
  out.Commit(message.SerializeWithCachedSizesToArray(start) - start);
  return out;
}

Result<Bytes> FromJson(std::string_view json, google::protobuf::Message& message) {
  const absl::Status read =
      google::protobuf::json::JsonStringToMessage(json, &message, {.ignore_unknown_fields = true});
  if (!read.ok()) return Fail(Code::kInternal, "cannot make a {}: {}", message.GetTypeName(), read.message());
  return Serialized(message);
}

}  // namespace portent

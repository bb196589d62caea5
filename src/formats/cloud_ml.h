#pragma once

#include "formats/instances.h"

namespace portent {

// {"instances": [...]}, or one image as the whole body, and back {"predictions": [...]} with an entry for each.
// A fault in an instance is kRejected and names its place; a fault in the body as a whole is kInvalid.
class CloudMl : public JsonCodec {
 public:
  // `binary_key` is "b" or "b64".
  CloudMl(Bytes body, std::string_view binary_key) : JsonCodec(std::move(body)), binary_key_(binary_key) {}

  Result<Batches> Decode(const Target& target) override;
  Encoded Encode(const Batches& outputs, const Answerer& answerer) override;

 protected:
  // For a field other than "instances" and "parameters". Returns any batches that it holds in their place.
  virtual Result<Batches> ReadOther(std::string_view key, json::value value, const Target& target);
  [[nodiscard]] virtual std::string_view usage() const { return R"(send {"instances": [...]})"; }

 private:
  Result<Batches> ReadInstances(json::value list);
  Result<Batches> ReadObject(json::object& root, const Target& target);

  const std::string_view binary_key_;
  std::optional<Instances> instances_;
};

inline std::unique_ptr<Codec> CloudMlCodec(Bytes body, std::string_view binary_key) {
  return std::make_unique<CloudMl>(std::move(body), binary_key);
}

// Cloud ML reports such an error inside a successful response.
inline bool IsInstanceFault(const Error& error) { return error.code == Code::kRejected; }

}  // namespace portent

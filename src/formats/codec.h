#pragma once

#include <memory>

#include "base/clock.h"
#include "base/limits.h"
#include "features/pipeline.h"

namespace portent {

// How many bytes can be copied in the time that one byte of JSON is read or written.
inline constexpr size_t kCopiedPerParsed = 32;

struct Encoded {
  Bytes body;
  std::optional<size_t> json_size{};  // If binary tensors follow the JSON.
};

inline Result<Bytes> BodyOf(Result<Encoded> encoded) {
  return std::move(encoded).transform([](Encoded reply) { return std::move(reply.body); });
}

// The model that answered, for the formats that name it.
struct Answerer {
  std::string_view model;
  std::string_view version;
  const Signature& signature;
  std::span<const std::string> all_versions{};  // Those that serve; given only for metadata.
};

// What a request is decoded for. Each outlives the codec's last call.
struct Target {
  const Pipeline& model;
  const Limits& limits;
  const Patience& patience;
};

// One prediction request in some wire format, and the way back to its reply. Decode and then Encode are called once.
class Codec {
 public:
  virtual ~Codec() = default;

  // What decoding costs, in bytes of JSON. With `writes_text`, it tells which thread should do the work.
  [[nodiscard]] virtual size_t effort() const = 0;
  [[nodiscard]] virtual bool writes_text() const { return true; }

  // A fault in the values is kRejected; one in the request as a whole is kInvalid. Frees the request.
  virtual Result<Batches> Decode(const Target& target) = 0;
  virtual Encoded Encode(const Batches& outputs, const Answerer& answerer) = 0;
};

// A codec whose request is one JSON text.
class JsonCodec : public Codec {
 public:
  explicit JsonCodec(Bytes body) : body_(std::move(body)) {}

  [[nodiscard]] size_t effort() const override { return body_.size(); }

 protected:
  Bytes TakeBody() { return std::move(body_); }

 private:
  Bytes body_;
};

}  // namespace portent

#pragma once

#include <openssl/types.h>

#include <filesystem>
#include <memory>

#include "base/error.h"

namespace portent {

struct FreeTls {
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
};
using TlsSession = std::unique_ptr<SSL, FreeTls>;

// A certificate chain and its private key, known to match.
class TlsContext {
 public:
  static Result<TlsContext> Load(const std::filesystem::path& certificate, const std::filesystem::path& key);

  // The handshake happens as part of the first read or write.
  [[nodiscard]] TlsSession Accept(int descriptor) const;

  // In PEM, for gRPC.
  std::string certificate;
  std::string key;

 private:
  std::unique_ptr<SSL_CTX, FreeTls> context_;
};

}  // namespace portent

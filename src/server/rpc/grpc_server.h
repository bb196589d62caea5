#pragma once

#include "server/tls.h"
#include "service/service.h"

namespace portent {

// Serves the methods in method.h, and health, on gRPC's own threads, until it is destroyed.
class GrpcServer {
 public:
  // `address` is numeric, with brackets if it is IPv6. Port 0 takes a free port. `tls` may be null.
  static Result<std::unique_ptr<GrpcServer>> Start(Service& service, const std::string& address, uint16_t port,
                                                   const TlsContext* tls);

  virtual ~GrpcServer() = default;

  [[nodiscard]] virtual int port() const = 0;

  // Health checks say NOT_SERVING until this is called.
  virtual void MarkReady() = 0;

  // Refuses new calls and, if `now`, cancels those under way. Returns whether none is left. It doesn't block.
  virtual bool Drain(bool now) = 0;
};

}  // namespace portent

#pragma once

#include <memory>
#include <string>

#include "base/limits.h"
#include "base/workers.h"
#include "server/http.h"
#include "server/tls.h"

namespace portent {

// Accepts connections and moves their bytes, all on the thread that calls Run.
class HttpServer {
 public:
  // Port 0 takes a free port. `tls` may be null.
  static Result<std::unique_ptr<HttpServer>> Listen(const std::string& host, uint16_t port, const Limits& limits,
                                                    const TlsContext* tls);

  virtual ~HttpServer() = default;

  [[nodiscard]] virtual std::string Address() const = 0;  // Numeric, with brackets if it is IPv6.
  [[nodiscard]] virtual std::string Url() const = 0;
  [[nodiscard]] virtual bool IsLoopback() const = 0;

  // Runs a short task on the network's thread. From any thread, while some request is under way.
  virtual void Post(Task task) = 0;

  // Serves until SIGINT or SIGTERM. Requests under way then get Limits::shutdown_grace to finish, or until a second
  // signal, and it returns once the handler has let go of every exchange.
  // Meanwhile it keeps calling `drain_others(time_is_up)`, and stays until that says there is no other work.
  // Returns false if some work would not stop. The process must then exit without destroying anything.
  virtual bool Run(HttpHandler& handler, std::function<bool(bool)> drain_others) = 0;
};

}  // namespace portent

#pragma once

#include <memory>
#include <string>

#include "base/limits.h"
#include "base/workers.h"
#include "server/http.h"

namespace portent {

// Accepts connections and moves their bytes, all on the thread that calls Run.
class HttpServer {
 public:
  // Port 0 takes a free port.
  static Result<std::unique_ptr<HttpServer>> Listen(const std::string& host, uint16_t port, const Limits& limits);

  virtual ~HttpServer() = default;

  [[nodiscard]] virtual std::string Url() const = 0;
  [[nodiscard]] virtual bool IsLoopback() const = 0;

  // Runs a short task on the network's thread. From any thread, while some request is under way.
  virtual void Post(Task task) = 0;

  // Serves until SIGINT or SIGTERM. Requests under way then get Limits::shutdown_grace to finish, or until a second
  // signal, and it returns once the handler has let go of every exchange.
  virtual void Run(HttpHandler& handler) = 0;
};

}  // namespace portent

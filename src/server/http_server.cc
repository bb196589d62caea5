#include "server/http_server.h"

#include <spdlog/spdlog.h>

#include <boost/asio/config.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/text.h"
#include "server/connection.h"

namespace portent {
namespace {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using Failure = boost::system::error_code;

constexpr auto kSweepInterval = std::chrono::milliseconds(250);
constexpr auto kSweepIntervalWhenStopping = std::chrono::milliseconds(5);
constexpr auto kTimeToCancel = std::chrono::seconds(3);

// Only one thread touches sockets. After a short read there is nothing more, so no system call need say so.
constexpr const char* kAsioSettings =
    "scheduler.concurrency_hint=1\nreactor.io_locking=0\nreactor.reset_edge_on_partial_read=1";

constexpr auto kShortPause = std::chrono::microseconds(60);

// Waking a thread takes longer than a small prediction, so while events come close together it polls for the next.
// Each poll in vain doubles the run of short pauses that it takes to try again, as when a client shares the core.
class Eagerness {
 public:
  [[nodiscard]] bool polls() const { return short_pauses_ >= needed_; }

  void Learn(bool pause_was_short) {
    if (polls() && !pause_was_short)
      needed_ = short_pauses_ > needed_ + kFewest ? kFewest : std::min(2 * needed_, kMost);
    short_pauses_ = pause_was_short ? short_pauses_ + 1 : 0;
  }

 private:
  static constexpr size_t kFewest = 16;
  static constexpr size_t kMost = 1024;

  size_t short_pauses_ = 0;
  size_t needed_ = kFewest;
};

class AsioServer final : public HttpServer {
 public:
  AsioServer(const Limits& limits, const TlsContext* tls) : connections_{limits, tls} {}

  Result<void> Bind(const std::string& host, uint16_t port) {
    try {
      const auto found = Tcp::resolver(io_).resolve(host, std::to_string(port), Tcp::resolver::passive);
      const auto v4 = std::ranges::find_if(found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
      acceptor_ = Tcp::acceptor(io_, (v4 != found.end() ? v4 : found.begin())->endpoint());
      endpoint_ = acceptor_.local_endpoint();
      return {};
    } catch (const boost::system::system_error& error) {
      const bool taken = error.code() == asio::error::address_in_use;
      return Fail(Code::kUnavailable, "cannot listen on {} port {}: {}; {}", Quoted(host), port, error.code().message(),
                  taken ? "stop what is using it, or choose another with --port" : "check --host and --port");
    }
  }

  [[nodiscard]] std::string Address() const override {
    const std::string address = endpoint_.address().to_string();
    return endpoint_.address().is_v6() ? "[" + address + "]" : address;
  }

  [[nodiscard]] std::string Url() const override {
    return fmt::format("{}://{}:{}", connections_.tls != nullptr ? "https" : "http", Address(), endpoint_.port());
  }

  [[nodiscard]] bool IsLoopback() const override { return endpoint_.address().is_loopback(); }

  void Post(Task task) override { asio::post(io_, std::move(task)); }

  bool Run(HttpHandler& handler, std::function<bool(bool)> drain_others) override {
    drain_others_ = std::move(drain_others);
    connections_.handler = &handler;
    Accept();
    Sweep();
    AwaitSignal();
    for (Eagerness eagerness; !io_.stopped();) {
      const auto idle_since = Clock::now();
      bool woken = false;
      while (eagerness.polls() && !woken && Clock::now() - idle_since < kShortPause) woken = io_.poll() > 0;
      if (!woken) io_.run_one();
      eagerness.Learn(woken || Clock::now() - idle_since < kShortPause);
    }
    return !is_stuck_;
  }

 private:
  void Accept() {
    accepting_ = true;
    acceptor_.async_accept(io_.get_executor(), [this](Failure failure, Socket socket) {
      accepting_ = false;
      if (stop_by_) return;
      // Out of descriptors, most likely. The next sweep tries again.
      if (failure) return spdlog::warn("cannot accept a connection: {}", failure.message());
      std::make_shared<Connection>(std::move(socket), connections_)->Start();
      Accept();
    });
  }

  void ForEachConnection(void (Connection::*act)()) {
    for (Connection* connection : connections_.open) (connection->*act)();
  }

  void Sweep() {
    connections_.now = Clock::now();
    const bool time_is_up = stop_by_ && connections_.now >= *stop_by_;
    ForEachConnection(time_is_up ? &Connection::Close : &Connection::CloseIfStalled);
    if (stop_by_ && drain_others_(time_is_up) && connections_.open.empty()) return signals_.cancel();
    is_stuck_ = stop_by_ && connections_.now >= *stop_by_ + kTimeToCancel;
    if (is_stuck_) return io_.stop();
    if (!stop_by_ && !accepting_) Accept();
    sweep_.expires_after(stop_by_ ? kSweepIntervalWhenStopping : kSweepInterval);
    sweep_.async_wait([this](Failure /*cancelled*/) { Sweep(); });
  }

  void AwaitSignal() {
    signals_.async_wait([this](Failure cancelled, int /*signal*/) {
      if (cancelled) return;
      spdlog::info(stop_by_ ? "stopping now" : "stopping");
      stop_by_ = Clock::now() + (stop_by_ ? std::chrono::milliseconds(0) : connections_.limits.shutdown_grace);
      acceptor_.close();
      ForEachConnection(&Connection::Drain);
      sweep_.cancel();
      AwaitSignal();
    });
  }

  Connections connections_;
  asio::io_context io_{asio::config_from_string(kAsioSettings)};
  Tcp::acceptor acceptor_{io_};
  Tcp::endpoint endpoint_;
  asio::steady_timer sweep_{io_};
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  std::function<bool(bool)> drain_others_;
  bool accepting_ = false;
  bool is_stuck_ = false;
  std::optional<Clock::time_point> stop_by_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& host, uint16_t port, const Limits& limits,
                                                       const TlsContext* tls) {
  auto server = std::make_unique<AsioServer>(limits, tls);
  PORTENT_TRY(server->Bind(host, port));
  return server;
}

}  // namespace portent

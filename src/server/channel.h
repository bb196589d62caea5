#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <span>

#include "server/tls.h"

namespace portent {

using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// A client's socket, with or without TLS. A read and a write may be under way together, and each handler is called
// with a failure and a count, never inside the call. It must keep the channel alive.
class Channel {
 public:
  using Failure = boost::system::error_code;
  using Parts = std::array<boost::asio::const_buffer, 2>;

  // `tls` is null for plain HTTP.
  Channel(Socket socket, const TlsContext* tls);

  [[nodiscard]] auto executor() { return socket_.get_executor(); }

  template <class Handler>
  void Read(std::span<char> room, Handler handler) {
    if (!tls_) return socket_.async_read_some(boost::asio::buffer(room.data(), room.size()), std::move(handler));
    Attempt([this, room] { return ReadTls(room); }, std::move(handler));
  }

  template <class Handler>
  void Write(const Parts& parts, Handler handler) {
    if (!tls_) return socket_.async_write_some(parts, std::move(handler));
    Attempt([this, parts] { return WriteTls(parts); }, std::move(handler));
  }

  // Writes what the socket takes at once, which may be nothing: would_block.
  size_t WriteNow(const Parts& parts, Failure& failure);

  [[nodiscard]] bool HasInputEnded();
  // How many of the bytes written the client has yet to take.
  [[nodiscard]] size_t CountUnsent();
  void EndOutput();
  void Close();

 private:
  struct Progress {
    size_t count = 0;
    Failure failure{};
    std::optional<Socket::wait_type> awaits{};
  };

  Progress ReadTls(std::span<char> room);
  Progress WriteTls(const Parts& parts);
  Progress Explain(int status, size_t count);

  template <class Step, class Handler>
  void Attempt(Step step, Handler handler) {
    const Progress progress = step();
    if (!progress.awaits) {
      return boost::asio::post(
          executor(), [progress, handler = std::move(handler)] mutable { handler(progress.failure, progress.count); });
    }
    socket_.async_wait(*progress.awaits, [this, step, handler = std::move(handler)](Failure failure) mutable {
      failure ? handler(failure, 0) : Attempt(step, std::move(handler));
    });
  }

  Socket socket_;
  TlsSession tls_;
};

}  // namespace portent

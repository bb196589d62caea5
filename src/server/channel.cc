#include "server/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>

namespace portent {

namespace asio = boost::asio;

Channel::Channel(Socket socket, const TlsContext* tls) : socket_(std::move(socket)) {
  Failure gone;  // The first read reports it.
  std::ignore = socket_.non_blocking(true, gone);
  std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), gone);
  if (tls != nullptr) tls_ = tls->Accept(socket_.native_handle());
}

size_t Channel::WriteNow(const Parts& parts, Failure& failure) {
  if (!tls_) return parts[1].size() == 0 ? socket_.write_some(parts[0], failure) : socket_.write_some(parts, failure);
  const Progress progress = WriteTls(parts);
  failure = progress.awaits ? asio::error::would_block : progress.failure;
  return progress.count;
}

Channel::Progress Channel::ReadTls(std::span<char> room) {
  // OpenSSL has the descriptor's number, which another client may have been given by now.
  if (!socket_.is_open()) return {.failure = asio::error::bad_descriptor};
  size_t count = 0;
  const int status = SSL_read_ex(tls_.get(), room.data(), room.size(), &count);
  return Explain(status, count);
}

Channel::Progress Channel::WriteTls(const Parts& parts) {
  if (!socket_.is_open()) return {.failure = asio::error::bad_descriptor};
  const asio::const_buffer& part = parts[parts[0].size() == 0 ? 1 : 0];
  size_t count = 0;
  const int status = SSL_write_ex(tls_.get(), part.data(), part.size(), &count);
  return Explain(status, count);
}

Channel::Progress Channel::Explain(int status, size_t count) {
  const int reason = SSL_get_error(tls_.get(), status);
  ERR_clear_error();  // The thread's queue would otherwise be taken for the next client's.
  switch (reason) {
    case SSL_ERROR_NONE:
      return {count};
    case SSL_ERROR_WANT_READ:
      return {.awaits = Socket::wait_read};
    case SSL_ERROR_WANT_WRITE:
      return {.awaits = Socket::wait_write};
    case SSL_ERROR_ZERO_RETURN:
      return {.failure = asio::error::eof};
    default:
      return {.failure = asio::error::connection_aborted};
  }
}

bool Channel::HasInputEnded() {
  pollfd watch{socket_.native_handle(), POLLRDHUP, 0};
  return poll(&watch, 1, 0) > 0;
}

size_t Channel::CountUnsent() {
  int count = 0;
  ioctl(socket_.native_handle(), TIOCOUTQ, &count);
  return count;
}

void Channel::EndOutput() {
  if (tls_ && socket_.is_open()) SSL_shutdown(tls_.get());
  if (tls_) ERR_clear_error();
  Failure gone;
  std::ignore = socket_.shutdown(Socket::shutdown_send, gone);
}

void Channel::Close() {
  Failure ignored;
  std::ignore = socket_.close(ignored);
}

}  // namespace portent

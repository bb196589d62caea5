#include "server/connection.h"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>

#include "formats/errors.h"

namespace portent {
namespace {

namespace asio = boost::asio;
using Failure = boost::system::error_code;

constexpr size_t kFirstInputSize = 4 * kKiB;
constexpr size_t kLargestCopiedBody = 8 * kKiB;
constexpr size_t kLargestBacklog = 16 * kKiB;
constexpr size_t kLargestUnscreenedBody = 64 * kKiB;

}  // namespace

// Carries a handler's calls over to the network's thread, and keeps that thread running until the handler lets go.
class Connection::Reply final : public Exchange {
 public:
  explicit Reply(std::shared_ptr<Connection> connection)
      : work_(connection->channel_.executor()), connection_(std::move(connection)) {}
  ~Reply() override {
    asio::dispatch(work_.get_executor(), [last_use = std::move(connection_)] {});
  }

  [[nodiscard]] std::stop_token stop() const override { return connection_->hang_up_.get_token(); }
  [[nodiscard]] bool streaming() const override { return streaming_; }
  [[nodiscard]] bool IsBackedUp() const override { return connection_->backlog_ > kLargestBacklog; }
  void SetHeaders(std::string headers) override { headers_ = std::move(headers); }

  void Send(HttpResponse response) override {
    OnNetwork([response = std::move(response), headers = std::move(headers_)](Connection& connection) mutable {
      connection.Send(std::move(response), headers);
    });
  }

  void StartStream() override {
    streaming_ = true;
    OnNetwork([headers = std::move(headers_)](Connection& connection) {
      if (connection.framing_.http_1_0) connection.framing_.keep_alive = false;
      WriteStreamHead(headers, connection.framing_, connection.queued_);
      connection.Write();
    });
  }

  void Stream(Bytes events) override { SendEvents(std::move(events), /*last=*/false); }
  void EndStream(Bytes last_events) override { SendEvents(std::move(last_events), /*last=*/true); }

 private:
  void SendEvents(Bytes events, bool last) {
    OnNetwork([events = std::move(events), last](Connection& connection) {
      if (!events.empty()) WriteStreamPart(events.view(), connection.framing_, connection.queued_);
      if (last) {
        WriteStreamPart({}, connection.framing_, connection.queued_);
        connection.state_ = State::kFlushing;
      }
      connection.backlog_ = connection.queued_.size();
      connection.Write();
    });
  }

  template <class Act>
  void OnNetwork(Act act) {
    asio::dispatch(work_.get_executor(), [connection = connection_, act = std::move(act)] mutable {
      if (connection->state_ == State::kAnswering) act(*connection);
    });
  }

  asio::executor_work_guard<asio::io_context::executor_type> work_;
  std::shared_ptr<Connection> connection_;
  std::string headers_;
  bool streaming_ = false;
};

Connection::Connection(Socket socket, Connections& shared)
    : channel_(std::move(socket), shared.tls),
      shared_(shared),
      last_progress_(shared.now),
      parser_(shared.limits),
      input_(kFirstInputSize) {
  shared_.open.insert(this);
}

Connection::~Connection() { shared_.open.erase(this); }

void Connection::Start() {
  if (shared_.open.size() > shared_.limits.max_connections) {
    Refuse({429,
            Fail(Code::kBusy, "there are already {} connections; reuse one", shared_.limits.max_connections).error()});
  }
  Read();
}

// It can't be told from a hang-up, so it cancels. A client that closed only its sending half still hears the outcome.
void Connection::OnEndOfInput() {
  if (state_ != State::kAnswering && state_ != State::kFlushing) return Close();
  Drain();
  hang_up_.request_stop();
}

void Connection::CloseIfStalled() {
  // A read misses an end of input that came with the request's last bytes, or behind a full buffer.
  // Asking once, after a whole interval with nothing to read, keeps idle connections cheap.
  const bool has_just_gone_quiet = ++quiet_sweeps_ == 2;
  if ((state_ == State::kAnswering || has_just_gone_quiet) && channel_.HasInputEnded()) OnEndOfInput();
  if (writing_) {
    // A write ends only when much of the kernel's buffer is free, which a slow reader may take minutes over.
    const size_t before = std::exchange(unsent_, channel_.CountUnsent());
    CreditProgress(before - std::min(before, unsent_));
  }
  const bool waiting_for_client = state_ != State::kAnswering || writing_;
  if (!waiting_for_client || shared_.now - last_progress_ <= shared_.limits.io_timeout) return;
  if (state_ != State::kReading || (parser_.request().method.empty() && parsed_ == received_)) return Close();
  Refuse({408, {Code::kTimedOut, "the rest of the request did not arrive in time; check its Content-Length"}});
}

void Connection::Drain() {
  draining_ = true;
  framing_.keep_alive = false;
  if (state_ == State::kLingering || (state_ == State::kReading && !parser_.has_header())) Close();
}

void Connection::Close() {
  state_ = State::kClosed;
  hang_up_.request_stop();
  channel_.Close();
}

void Connection::Read() {
  if (reading_ || state_ == State::kClosed) return;
  if (state_ == State::kLingering) parsed_ = received_;
  std::memmove(input_.data(), input_.data() + parsed_, received_ - parsed_);
  received_ -= std::exchange(parsed_, 0);

  const std::span<char> body = state_ == State::kReading && received_ == 0 ? parser_.BodyRoom() : std::span<char>();
  const bool wants_room = received_ == input_.size() || state_ == State::kLingering || parser_.has_header();
  if (body.empty() && wants_room) input_.resize(2 * shared_.limits.max_header_bytes);
  const std::span<char> room = body.empty() ? std::span(input_).subspan(received_) : body;
  if (room.empty()) return;  // Full of pipelined requests.

  reading_ = true;
  channel_.Read(room, [this, self = shared_from_this(), into_body = !body.empty()](Failure failure, size_t count) {
    reading_ = false;
    quiet_sweeps_ = 0;
    if (failure) return failure == asio::error::eof ? OnEndOfInput() : Close();
    // Headers must arrive within one timeout, however they trickle.
    if (state_ == State::kReading && parser_.has_header()) CreditProgress(count);
    if (into_body) {
      parser_.CommitBody(count);
    } else {
      received_ += count;
    }
    Parse();
  });
}

void Connection::Parse() {
  if (state_ != State::kReading) return Read();
  const bool had_header = parser_.has_header();
  const auto used = parser_.Feed({input_.data() + parsed_, received_ - parsed_});
  parsed_ += used.value_or(0);
  if (parser_.has_header() && !had_header) last_progress_ = shared_.now;

  if (!used) {
    Refuse(used.error());
  } else if (parser_.done()) {
    Dispatch();
  } else if (parser_.has_header() && !std::exchange(screened_, true)) {
    AwaitBody();
  }
  Read();
}

void Connection::AwaitBody() {
  // Refusing here ends the connection, so a small body is let in and refused as usual.
  if (parser_.may_exceed(kLargestUnscreenedBody)) {
    const Result<void> admitted = shared_.handler->Screen(parser_.request());
    if (!admitted) return Refuse({ToWire(admitted.error().code).http, admitted.error()});
  }
  if (!parser_.expects_continue()) return;
  queued_.Append("HTTP/1.1 100 Continue\r\n\r\n");
  Write();
}

void Connection::Dispatch() {
  state_ = State::kAnswering;
  screened_ = false;
  framing_ = {.keep_alive = parser_.keep_alive() && !draining_,
              .http_1_0 = parser_.is_http_1_0(),
              .head_only = parser_.request().method == "HEAD"};
  shared_.handler->Handle(parser_.Take(), std::make_shared<Reply>(shared_from_this()));
}

void Connection::Refuse(const Refusal& refusal) {
  HttpResponse response = shared_.handler->Refuse(parser_.request(), refusal.error);
  response.status = refusal.status;
  if (!reading_) parser_.Take();  // Frees the body, unless a read is aimed at it.
  framing_ = {};
  Send(std::move(response), {});
}

// Each byte buys a millisecond, so a client that moves less than 1 kB a second runs out of time in the end.
void Connection::CreditProgress(size_t bytes) {
  last_progress_ = std::min(shared_.now, last_progress_ + std::chrono::milliseconds(static_cast<int64_t>(bytes)));
}

void Connection::Send(HttpResponse response, std::string_view more_headers) {
  state_ = State::kFlushing;
  WriteHead(response, more_headers, framing_, queued_);
  Write(framing_.head_only ? Bytes() : std::move(response.body));
}

// Writes what is queued, and then `body`.
void Connection::Write(Bytes body) {
  if (writing_ || body.size() <= kLargestCopiedBody) {
    queued_.Append(body.view());
    if (writing_) return;
  } else {
    output_[1] = std::move(body);
  }
  std::swap(output_[0], queued_);
  last_progress_ = shared_.now;
  WriteRest();
}

void Connection::WriteRest() {
  const auto part = [&](size_t index, size_t skipped) {
    return asio::const_buffer(output_[index].data(), output_[index].size()) + skipped;
  };
  const std::array rest = {part(0, written_), part(1, written_ - std::min(written_, output_[0].size()))};
  const auto advance = [this](Failure failure, size_t count) {
    if (failure && failure != asio::error::would_block) return Close();
    written_ += count;
    CreditProgress(count);
    if (written_ == output_[0].size() + output_[1].size()) return Written();
    writing_ = true;
    WriteRest();
  };
  if (writing_) {
    return channel_.Write(
        rest, [advance, self = shared_from_this()](Failure failure, size_t count) { advance(failure, count); });
  }
  // Most answers fit the socket's buffer, and need no trip through the event loop.
  Failure failure;
  const size_t count = channel_.WriteNow(rest, failure);
  advance(failure, count);
}

void Connection::Written() {
  output_[0].Clear();
  output_[1] = {};
  written_ = 0;
  writing_ = false;
  backlog_ = 0;
  if (!queued_.empty()) return Write();
  if (state_ != State::kFlushing) return;

  last_progress_ = shared_.now;
  quiet_sweeps_ = 0;
  if (draining_) return Close();
  state_ = framing_.keep_alive ? State::kReading : State::kLingering;
  if (state_ == State::kLingering) {
    channel_.EndOutput();
    Read();
  } else if (parsed_ < received_) {
    asio::post(channel_.executor(), [self = shared_from_this()] { self->Parse(); });
  }
}

}  // namespace portent

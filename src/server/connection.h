#pragma once

#include <atomic>
#include <unordered_set>
#include <vector>

#include "base/clock.h"
#include "server/channel.h"
#include "server/request_parser.h"
#include "server/response_head.h"

namespace portent {

class Connection;

// What the connections of one server share. For the network's thread only.
struct Connections {
  const Limits limits;
  const TlsContext* tls;  // Null for plain HTTP.
  HttpHandler* handler = nullptr;
  std::unordered_set<Connection*> open;
  Clock::time_point now = Clock::now();  // As of the last sweep for timeouts.
};

// One client's socket. It answers requests one at a time, in order, and goes on reading meanwhile to notice a hang-up.
// It lives on the network's thread, for as long as an operation or an exchange holds it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Connections& shared);
  ~Connection();

  void Start();
  void CloseIfStalled();
  // Closes now if idle, and otherwise after the request under way.
  void Drain();
  void Close();

 private:
  class Reply;
  enum class State {
    kReading,    // Waiting for a request, or for the rest of one.
    kAnswering,  // The handler has it.
    kFlushing,   // The whole answer has been given to Write.
    kLingering,  // Discarding input until the client closes, since unread input would reset the connection.
    kClosed,
  };

  void Read();
  void OnEndOfInput();
  void Parse();
  void AwaitBody();
  void Dispatch();
  void Refuse(const Refusal& refusal);
  void CreditProgress(size_t bytes);

  void Send(HttpResponse response, std::string_view more_headers);
  void Write(Bytes body = {});
  void WriteRest();
  void Written();

  Channel channel_;
  Connections& shared_;
  State state_ = State::kReading;
  Clock::time_point last_progress_;
  std::stop_source hang_up_;

  RequestParser parser_;
  std::vector<char> input_;
  size_t parsed_ = 0;  // input_ holds unparsed bytes from here up to `received_`.
  size_t received_ = 0;
  bool reading_ = false;
  bool screened_ = false;
  size_t quiet_sweeps_ = 0;  // Since the last read or answer.

  Framing framing_;
  bool draining_ = false;
  Bytes queued_;                 // To write after `output_`.
  std::array<Bytes, 2> output_;  // Being written: a head, and a body that is too large to copy after it.
  size_t written_ = 0;
  bool writing_ = false;
  size_t unsent_ = 0;                // In the kernel, at the last sweep that found us writing.
  std::atomic<size_t> backlog_ = 0;  // Bytes of events that the handler has sent and the socket hasn't taken.
};

}  // namespace portent

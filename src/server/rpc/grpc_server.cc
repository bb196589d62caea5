#include "server/rpc/grpc_server.h"

#include <absl/log/globals.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/grpcpp.h>

#include <future>
#include <list>
#include <ranges>
#include <thread>
#include <unordered_map>

#include "base/memory_budget.h"
#include "formats/errors.h"
#include "server/rpc/method.h"
#include "server/rpc/parsed_size.h"

namespace portent {
namespace {

constexpr size_t kLargestBacklog = 64;  // Messages.

struct Entry {
  const Method* method;
  RouteCounts* counts;
  const google::protobuf::Descriptor* request_type = nullptr;
};

grpc::Status ToStatus(const Error& error) {
  constexpr size_t kLongestMessage = 2 * kKiB;  // It goes in a trailer, and a client drops one that is too large.
  const std::string& text = error.message;
  return {static_cast<grpc::StatusCode>(ToWire(error.code).rpc),
          ToValidUtf8(text.size() > kLongestMessage ? text.substr(0, kLongestMessage) + "..." : text)};
}

grpc::ByteBuffer ToBuffer(Bytes message) {
  auto* owned = new Bytes(std::move(message));
  const grpc::Slice slice(owned->data(), owned->size(), [](void* bytes) { delete static_cast<Bytes*>(bytes); }, owned);
  return {&slice, 1};
}

Error Stopping() { return {Code::kUnavailable, "the server is stopping; try again"}; }

class Reactor;

// What the calls of one server share.
struct Calls {
  Service& service;
  std::atomic<bool> draining = false;
  std::atomic<size_t> alive = 0;  // A call that has timed out is no longer open, but its run may still hold it.
  std::mutex mutex;
  std::unordered_map<Reactor*, std::shared_ptr<Reactor>> open;

  std::vector<std::shared_ptr<Reactor>> List() {
    const std::lock_guard lock(mutex);
    return open | std::views::values | std::ranges::to<std::vector>();
  }
};

// One call of any kind. It reads a request, and reads the next only once that one has been answered.
class Reactor final : public grpc::ServerGenericBidiReactor, public Rpc, public std::enable_shared_from_this<Reactor> {
 public:
  Reactor(Calls& calls, Entry entry, grpc::GenericCallbackServerContext& context)
      : calls_(calls),
        method_(entry.method),
        request_type_(entry.request_type),
        context_(context),
        authorization_(Header("authorization")) {
    visit_.id = service().monitor().RequestId(Header("x-request-id"));
    visit_.stop = cancelled_.get_token();
    visit_.counts = entry.counts;
    context.AddInitialMetadata("x-request-id", visit_.id);
    ++calls_.alive;
  }
  ~Reactor() override { --calls_.alive; }

  void Begin() {
    if (calls_.draining) return Send(std::unexpected(Stopping()));
    if (method_ == nullptr) return Send(Fail(Code::kUnsupported, "there is no method {}", Quoted(context_.method())));
    // A stranger is turned away before anything is read.
    const Access first = method_->access == Access::kAnyone ? Access::kAnyone : Access::kAnyKey;
    if (const auto known = service().gate().Admit(first, authorization_, visit_); !known) {
      return Send(std::unexpected(known.error()));
    }
    std::unique_lock lock(mutex_);
    wants_request_ = true;
    Pump(lock);
  }

  // A stream that is waiting for its next request would never end by itself.
  void EndIfIdle() {
    std::unique_lock lock(mutex_);
    if (!idle_ || ending_) return;
    ending_ = ToStatus(Stopping());
    Pump(lock);
  }

  // gRPC reports only whole messages, so each must be sent, or read, within the timeout.
  void CancelIfStalled(Clock::time_point earliest) {
    const std::lock_guard lock(mutex_);
    if (awaits_client_since_ < earliest) context_.TryCancel();
  }

  [[nodiscard]] Service& service() const override { return calls_.service; }
  [[nodiscard]] Visit& visit() override { return visit_; }
  Result<void> Admit() override { return service().gate().Admit(method_->access, authorization_, visit_); }

  using Rpc::Send;
  void Send(Result<Bytes> message, const Error* failure) override {
    service().monitor().Finish(visit_, message ? failure : &message.error());
    std::unique_lock lock(mutex_);
    request_charge_ = {};
    if (!message) {
      ending_ = ToStatus(message.error());
    } else {
      outgoing_.push_back(ToBuffer(*std::move(message)));
      wants_request_ = method_->many_requests;
      if (!method_->many_requests) ending_ = grpc::Status::OK;
    }
    Pump(lock);
  }

  void Stream(Bytes message) override {
    std::unique_lock lock(mutex_);
    outgoing_.push_back(ToBuffer(std::move(message)));
    Pump(lock);
  }

  [[nodiscard]] bool IsBackedUp() const override {
    const std::lock_guard lock(mutex_);
    return outgoing_.size() > kLargestBacklog;
  }

 private:
  [[nodiscard]] std::string Header(const char* name) const {
    const auto found = context_.client_metadata().find(name);
    return found == context_.client_metadata().end() ? "" : std::string(found->second.data(), found->second.size());
  }

  // Starts whatever comes next.
  void Pump(std::unique_lock<std::mutex>& lock) {
    if (writing_ || finished_) return;
    const auto self = shared_from_this();
    if (broken_) outgoing_.clear();
    if (!outgoing_.empty()) {
      writing_ = true;
      awaits_client_since_ = Clock::now();
      response_.Swap(&outgoing_.front());
      outgoing_.pop_front();
      const bool is_last = finished_ = outgoing_.empty() && ending_ && ending_->ok();
      lock.unlock();
      is_last ? StartWriteAndFinish(&response_, {}, grpc::Status::OK) : StartWrite(&response_);
    } else if (ending_) {
      finished_ = true;
      lock.unlock();
      Finish(*ending_);
    } else if (std::exchange(wants_request_, false)) {
      // Under the lock, so that EndIfIdle can't finish the call first. A read is never reported inside this call.
      StartRead(&request_);
      idle_ = method_->many_requests;
      if (!idle_) awaits_client_since_ = Clock::now();
    }
  }

  void OnReadDone(bool arrived) override {
    const auto self = shared_from_this();
    std::unique_lock lock(mutex_);
    idle_ = false;
    awaits_client_since_ = kNever;
    if (!ending_ && method_->many_requests && !arrived) ending_ = grpc::Status::OK;
    if (!ending_ && method_->many_requests && calls_.draining) ending_ = ToStatus(Stopping());
    if (ending_) return Pump(lock);
    lock.unlock();

    visit_.start = Clock::now();
    visit_.name = {};
    grpc::Slice slice;
    const Result<void> served =
        Take(arrived, slice).and_then([&](auto message) { return method_->serve(self, message); });
    if (!served) Send(std::unexpected(served.error()));
  }

  // Moves the request into `slice`, and charges for that and for parsing it.
  Result<std::string_view> Take(bool arrived, grpc::Slice& slice) {
    return WithinBudget(Stage::kReceiving, [&] -> Result<std::string_view> {
      request_charge_.GrowTo(request_.Length());
      if (!arrived || (!request_.TrySingleSlice(&slice).ok() && !request_.DumpToSingleSlice(&slice).ok())) {
        return Fail(Code::kInvalid, "the call came with no request that could be read");
      }
      request_.Clear();
      const std::string_view message(reinterpret_cast<const char*>(slice.begin()), slice.size());
      request_charge_.GrowTo(message.size() + ParsedSize(message, request_type_));
      return message;
    });
  }

  void OnWriteDone(bool written) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    awaits_client_since_ = kNever;
    broken_ = !written;
    Pump(lock);
  }

  void OnCancel() override { cancelled_.request_stop(); }

  void OnDone() override {
    const auto self = shared_from_this();
    const std::scoped_lock lock(mutex_, calls_.mutex);
    awaits_client_since_ = kNever;  // The context is about to be freed.
    calls_.open.erase(this);
  }

  static constexpr auto kNever = Clock::time_point::max();

  Calls& calls_;
  const Method* const method_;
  const google::protobuf::Descriptor* const request_type_;
  grpc::GenericCallbackServerContext& context_;
  const std::string authorization_;
  std::stop_source cancelled_;
  Visit visit_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer response_;
  Charge request_charge_;

  mutable std::mutex mutex_;
  std::list<grpc::ByteBuffer> outgoing_;
  std::optional<grpc::Status> ending_;  // To finish with, after `outgoing_`.
  bool idle_ = false;                   // A stream, waiting for its next request.
  Clock::time_point awaits_client_since_ = kNever;
  bool wants_request_ = false;
  bool writing_ = false;
  bool broken_ = false;
  bool finished_ = false;
};

class CallbackServer final : public GrpcServer, public grpc::CallbackGenericService {
 public:
  explicit CallbackServer(Service& service) : calls_{service}, unrouted_(service.monitor().Register("none")) {
    for (const Method& method : AllMethods()) {
      const std::string path = fmt::format("/{}/{}", method.service, method.name);
      const auto* declared = google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          fmt::format("{}.{}", method.service, method.name));
      entries_[path] = {&method, &service.monitor().Register("gRPC " + path),
                        declared != nullptr ? declared->input_type() : nullptr};
    }
  }

  // By now the calls have been drained. The moment more is for their last bytes.
  ~CallbackServer() override {
    if (!server_) return;
    SendClientsAway();
    if (shut_down_.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
      grpc_server_cancel_all_calls(server_->c_server());  // A watch on our health never ends by itself.
    }
    shut_down_.wait();
  }

  bool Listen(const std::string& target, const TlsContext* tls) {
    const Limits& limits = calls_.service.limits();
    const auto clamped = [](size_t limit) { return static_cast<int>(std::min<size_t>(limit, INT_MAX)); };
    grpc::SslServerCredentialsOptions secure;
    if (tls != nullptr) secure.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(
        target, tls != nullptr ? grpc::SslServerCredentials(secure) : grpc::InsecureServerCredentials(), &port_);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two servers would silently share the calls.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, clamped(limits.max_connections));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, clamped(limits.max_connections));
    for (const char* timeout :
         {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, GRPC_ARG_MAX_CONNECTION_IDLE_MS, GRPC_ARG_KEEPALIVE_TIME_MS}) {
      builder.AddChannelArgument(timeout, clamped(limits.io_timeout.count()));
    }
    // By default, a client that pings more often than every five minutes is cut off, even in mid-call.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    builder.SetMaxReceiveMessageSize(clamped(limits.max_body_bytes));
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(limits.max_buffered_bytes / 2));
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (server_) SetServing(false);
    return server_ != nullptr;
  }

  [[nodiscard]] int port() const override { return port_; }
  void MarkReady() override { SetServing(!calls_.draining); }

  bool Drain(bool now) override {
    SendClientsAway();
    if (now && !std::exchange(cancelled_, true)) grpc_server_cancel_all_calls(server_->c_server());
    for (const auto& call : calls_.List()) call->EndIfIdle();
    return calls_.alive == 0;
  }

 private:
  // Only a shutdown tells clients to take new calls elsewhere. It returns when those under way are over.
  void SendClientsAway() {
    if (calls_.draining.exchange(true)) return;
    SetServing(false);
    shut_down_ = std::async(std::launch::async, [this] { server_->Shutdown(); });
  }

  void Sweep(const std::stop_token& stop) {
    constexpr auto kInterval = std::chrono::milliseconds(500);
    while (Rest(kInterval, stop)) {
      const auto earliest = Clock::now() - calls_.service.limits().io_timeout;
      for (const auto& call : calls_.List()) call->CancelIfStalled(earliest);
    }
  }

  void SetServing(bool serving) {
    server_->GetHealthCheckService()->SetServingStatus("", serving);
    for (const std::string& name : ServiceNames()) server_->GetHealthCheckService()->SetServingStatus(name, serving);
  }

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto found = entries_.find(context->method());
    const auto call = std::make_shared<Reactor>(
        calls_, found != entries_.end() ? found->second : Entry{nullptr, &unrouted_}, *context);
    std::unique_lock lock(calls_.mutex);
    calls_.open[call.get()] = call;
    lock.unlock();
    call->Begin();
    return call.get();
  }

  Calls calls_;
  RouteCounts& unrouted_;
  std::unordered_map<std::string, Entry> entries_;
  int port_ = 0;
  bool cancelled_ = false;
  std::unique_ptr<grpc::Server> server_;
  std::future<void> shut_down_;
  std::jthread sweeper_{std::bind_front(&CallbackServer::Sweep, this)};
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::Start(Service& service, const std::string& address, uint16_t port,
                                                      const TlsContext* tls) {
  // gRPC and protobuf would write to stderr, in a format of their own, for each bad handshake or string.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  auto server = std::make_unique<CallbackServer>(service);
  if (server->Listen(fmt::format("{}:{}", address, port), tls)) return server;
  return Fail(Code::kUnavailable,
              "cannot listen on {} port {} for gRPC; stop what is using it, or choose another with --grpc-port",
              address, port);
}

}  // namespace portent

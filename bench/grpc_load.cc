// What wrk is for HTTP: keeps a number of unary calls under way, and prints how many succeed each second.
// Usage: grpc_load ADDRESS METHOD REQUEST_FILE CALLS SECONDS REPLY_FILE
#include <fmt/format.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include <fstream>

#include "base/clock.h"
#include "base/json_file.h"

namespace {

struct Call {
  grpc::ClientContext context;
  grpc::ByteBuffer reply;
  grpc::Status status;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
};

}  // namespace

int main(int argc, char** argv) {
  using portent::Clock;
  if (argc != 7) return 2;
  grpc::GenericStub stub(grpc::CreateChannel(argv[1], grpc::InsecureChannelCredentials()));
  const grpc::Slice bytes(portent::ReadTextFile(argv[3]).value());
  const grpc::ByteBuffer request(&bytes, 1);
  grpc::CompletionQueue queue;
  const auto begin_call = [&] {
    auto* call = new Call;
    call->reader = stub.PrepareUnaryCall(&call->context, argv[2], request, &queue);
    call->reader->StartCall();
    call->reader->Finish(&call->reply, &call->status, call);
  };

  const auto start = Clock::now();
  const auto end = start + std::chrono::seconds(std::stoi(argv[5]));
  int under_way = std::stoi(argv[4]);
  for (int i = 0; i < under_way; ++i) begin_call();
  double answered = 0;
  grpc::Slice last_reply;
  void* tag = nullptr;
  for (bool ok = false; under_way > 0 && queue.Next(&tag, &ok); ++answered) {
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    if (!call->status.ok()) {
      fmt::println(stderr, "a call failed: {}", call->status.error_message());
      std::_Exit(1);
    }
    if (Clock::now() < end) {
      begin_call();
    } else if (--under_way == 0) {
      std::ignore = call->reply.DumpToSingleSlice(&last_reply);
    }
  }
  fmt::println("{}", answered / std::chrono::duration<double>(Clock::now() - start).count());
  std::ofstream(argv[6], std::ios::binary) << std::string(last_reply.begin(), last_reply.end());
}

#pragma once

#include <google/protobuf/message.h>

#include "service/service.h"

namespace portent {

// One request message of a gRPC call, and the way back. Any thread may use it, one at a time, and nothing blocks.
class Rpc {
 public:
  virtual ~Rpc() = default;

  [[nodiscard]] virtual Service& service() const = 0;
  [[nodiscard]] virtual Visit& visit() = 0;
  // Checks the caller against the method's rule, once the visit has its name.
  virtual Result<void> Admit() = 0;

  // Answers with a serialized message, or ends the call with an error. `failure` is how the request counts if the
  // message itself reports one.
  virtual void Send(Result<Bytes> message, const Error* failure) = 0;
  void Send(Result<Bytes> message) { Send(std::move(message), nullptr); }

  // For a server stream: a message before the last.
  virtual void Stream(Bytes message) = 0;
  [[nodiscard]] virtual bool IsBackedUp() const = 0;
};
using RpcPointer = std::shared_ptr<Rpc>;

struct Method {
  std::string_view service;
  std::string_view name;
  Access access;
  // Answers, now or later. Or else it returns an error, which ends the call.
  Result<void> (*serve)(const RpcPointer& rpc, std::string_view message);
  bool many_requests = false;  // They are served one after another.
};

std::span<const Method> PredictionMethods();
std::span<const Method> SessionMethods();
std::span<const Method> ReflectionMethods();
std::span<const Method> AllMethods();

// The services in AllMethods that have a description, and the health service.
std::vector<std::string> ServiceNames();

Bytes Serialized(const google::protobuf::MessageLite& message);

// Reads the JSON that the HTTP routes send into `message`, which has fields of the same names.
Result<Bytes> FromJson(std::string_view json, google::protobuf::Message& message);

// Answers with a Response made from a document, which goes in the field `within` if that is given.
template <class Response>
Service::Document AnswerAs(RpcPointer rpc, const char* within = nullptr) {
  return [rpc = std::move(rpc), within](const Result<Json>& document) {
    Response response;
    rpc->Send(document.and_then([&](const Json& value) {
      return FromJson(Dump(within != nullptr ? Json::object({{within, value}}) : value), response);
    }));
  };
}

template <class Request>
Result<ModelName> NoName(const Request& /*request*/) {
  return {};
}

// Makes a Method::serve of a function that takes a parsed request. `kName(request)` says what the request is about.
template <class Request, Result<void> (*kServe)(const RpcPointer&, Request&),
          Result<ModelName> (*kName)(const Request&) = NoName<Request>>
Result<void> Parsing(const RpcPointer& rpc, std::string_view message) {
  Request request;
  if (!request.ParseFromString(message)) {
    return Fail(Code::kInvalid, "the request is not a serialized {}", Request::descriptor()->full_name());
  }
  rpc->visit().name = PORTENT_TRY(kName(request));
  PORTENT_TRY(rpc->Admit());
  return kServe(rpc, request);
}

}  // namespace portent

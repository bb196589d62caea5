// gRPC's own reflection service can't be put behind the Gate, so this one reads the same descriptors.
#include <google/protobuf/descriptor.pb.h>
#include <health.pb.h>
#include <reflection.pb.h>

#include "formats/errors.h"
#include "server/rpc/method.h"

namespace portent {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& file, Response::Files& files) {
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  file.CopyJsonNameTo(&description);
  files.add_file_descriptor_proto(description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddWithImports(*file.dependency(i), files);
}

Result<void> Reflect(const RpcPointer& rpc, Request& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file = request.has_file_by_filename()
                                   ? pool.FindFileByName(request.file_by_filename())
                                   : pool.FindFileContainingSymbol(request.file_containing_symbol());
  Response response;
  if (request.has_list_services()) {
    for (const std::string& name : ServiceNames()) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(request.all_extension_numbers_of_type());
  } else if (file != nullptr) {
    AddWithImports(*file, *response.mutable_file_descriptor_response());
  } else {
    response.mutable_error_response()->set_error_code(ToWire(Code::kNotFound).rpc);
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  response.set_valid_host(request.host());
  *response.mutable_original_request() = std::move(request);
  rpc->Send(Serialized(response));
  return {};
}

constexpr Method kMethods[] = {
    {"grpc.reflection.v1.ServerReflection", "ServerReflectionInfo", Access::kAnyKey, Parsing<Request, Reflect>, true},
    {"grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo", Access::kAnyKey, Parsing<Request, Reflect>,
     true},
};

}  // namespace

std::span<const Method> ReflectionMethods() { return kMethods; }

std::vector<std::string> ServiceNames() {
  std::vector<std::string> names = {
      std::string(grpc::health::v1::HealthCheckRequest::descriptor()->file()->service(0)->full_name())};
  for (const Method& method : AllMethods()) {
    if (method.service != names.back() && !method.service.contains(".v1alpha.")) names.emplace_back(method.service);
  }
  return names;
}

}  // namespace portent

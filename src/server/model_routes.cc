#include "server/route.h"
#include "service/job_service.h"
#include "service/model_service.h"

namespace portent {
namespace {

ModelService Receiver(Call& call, std::type_identity<ModelService> /*type*/) {
  return {call.service.catalog(), call.service.manager(), call.is_beta() ? "v1beta1" : "v1"};
}
JobService Receiver(Call& call, std::type_identity<JobService> /*type*/) { return JobService(call.service.jobs()); }

// `arguments` follow the name in the call of `method`.
template <class Method, class Class, class... Arguments>
Result<void> Offload(Call& call, Method Class::* method, Arguments... arguments) {
  call.service.Offload(
      std::bind_front(method, Receiver(call, std::type_identity<Class>()), call.visit().name, std::move(arguments)...),
      call.answer.AsDocument());
  return {};
}

template <auto kMethod>
Result<void> OnName(Call& call) {
  return Offload(call, kMethod);
}

template <auto kMethod>
Result<void> OnId(Call& call) {
  return Offload(call, kMethod, call.id);
}

template <auto kMethod, auto kDecode>
Result<void> Create(Call& call) {
  return Offload(call, kMethod, PORTENT_TRY(kDecode(call.request.body)));
}

Result<void> CreateJob(Call& call) { return Offload(call, &JobService::CreateJob, std::move(call.request.body)); }

template <auto kMethod, bool kFilters = false>
Result<void> List(Call& call) {
  const std::string size = PORTENT_TRY(call.request.QueryValue({"pageSize", "page_size"}));
  const std::string token = PORTENT_TRY(call.request.QueryValue({"pageToken", "page_token"}));
  const std::string filter = PORTENT_TRY(call.request.QueryValue({"filter"}));
  const PageRequest page = PORTENT_TRY(DecodePageRequest(size, token, filter));
  if (!kFilters && !page.filter.empty())
    return Fail(Code::kInvalid, "filter is not supported; list all, and choose among them");
  return Offload(call, kMethod, page);
}

constexpr Route kRoutes[] = {
    {"POST", "/v1[beta1]/projects/{project}/models", Access::kEditor,
     Create<&ModelService::CreateModel, DecodeNewModel>, "Create a model", "NewModel", "Model"},
    {"GET", "/v1[beta1]/projects/{project}/models", Access::kViewer, List<&ModelService::ListModels>, "List models", "",
     "ModelPage"},
    {"GET", "/v1[beta1]/projects/{project}/models/{model}", Access::kViewer, OnName<&ModelService::GetModel>,
     "Get a model", "", "Model"},
    {"DELETE", "/v1[beta1]/projects/{project}/models/{model}", Access::kEditor, OnName<&ModelService::DeleteModel>,
     "Delete a model", "", "Operation"},
    {"POST", "/v1[beta1]/projects/{project}/models/{model}/versions", Access::kEditor,
     Create<&ModelService::CreateVersion, DecodeNewVersion>, "Create a version", "NewVersion", "Operation"},
    {"GET", "/v1[beta1]/projects/{project}/models/{model}/versions", Access::kViewer, List<&ModelService::ListVersions>,
     "List versions", "", "VersionPage"},
    {"GET", "/v1[beta1]/projects/{project}/models/{model}/versions/{version}", Access::kViewer,
     OnName<&ModelService::GetVersion>, "Get a version", "", "Version"},
    {"DELETE", "/v1[beta1]/projects/{project}/models/{model}/versions/{version}", Access::kEditor,
     OnName<&ModelService::DeleteVersion>, "Delete a version", "", "Operation"},
    {"POST", "/v1[beta1]/projects/{project}/models/{model}/versions/{version}:setDefault", Access::kEditor,
     OnName<&ModelService::SetDefault>, "Make a version the default", "", "Version"},
    {"GET", "/v1[beta1]/projects/{project}/operations", Access::kViewer, List<&ModelService::ListOperations>,
     "List operations", "", "OperationPage"},
    {"GET", "/v1[beta1]/projects/{project}/operations/{operation}", Access::kViewer, OnId<&ModelService::GetOperation>,
     "Get an operation", "", "Operation"},
    {"POST", "/v1[beta1]/projects/{project}/operations/{operation}:cancel", Access::kEditor,
     OnId<&ModelService::CancelOperation>, "Cancel an operation", "", "Empty"},
    {"POST", "/v1[beta1]/projects/{project}/jobs", Access::kEditor, CreateJob, "Create a batch job", "NewJob", "Job"},
    {"GET", "/v1[beta1]/projects/{project}/jobs", Access::kViewer, List<&JobService::ListJobs, true>, "List jobs", "",
     "JobPage"},
    {"GET", "/v1[beta1]/projects/{project}/jobs/{job}", Access::kViewer, OnId<&JobService::GetJob>, "Get a job", "",
     "Job"},
    {"POST", "/v1[beta1]/projects/{project}/jobs/{job}:cancel", Access::kEditor, OnId<&JobService::CancelJob>,
     "Cancel a job", "", "Empty"},
};

}  // namespace

std::span<const Route> ModelServiceRoutes() { return kRoutes; }

}  // namespace portent

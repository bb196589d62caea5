#include "service/model_service.h"

#include <algorithm>

#include "base/ids.h"
#include "formats/errors.h"

namespace portent {
namespace {

Result<Json> VersionJson(Store& store, const VersionStatus& status) {
  using State = VersionStatus::State;
  const std::optional<VersionRecord> stored = PORTENT_TRY(store.FindVersion(status.name));
  Json version = PORTENT_TRY(ParseJson(stored ? stored->details : "{}", "the stored version"));
  const bool creating = stored && stored->state == kStateCreating;
  version["name"] = status.name.Path();
  version["state"] = creating || status.state == State::kLoading ? kStateCreating
                     : status.state == State::kReady             ? kStateReady
                                                                 : kStateFailed;
  version["isDefault"] = status.is_default;
  if (stored) {
    version["deploymentUri"] = stored->uri;
    version["createTime"] = stored->created;
  } else if (status.file) {
    version["deploymentUri"] = std::filesystem::absolute(status.file->path).parent_path().string();
    version["createTime"] = Rfc3339(MarkOf(status.file->path).changed_ns / 1'000'000'000);
  }
  if (status.last_use) version["lastUseTime"] = Rfc3339(*status.last_use);
  if (!creating && !status.error.empty()) {
    version["errorMessage"] = stored && !stored->error.empty() ? stored->error : status.error;
  }
  return version;
}

Result<Json> ModelJson(Store& store, const ModelStatus& status) {
  const ModelRecord stored = PORTENT_TRY(store.FindModel(status.name)).value_or({});
  Json model = PORTENT_TRY(ParseJson(stored.details, "the stored model"));
  model["name"] = status.name.Path();
  if (!model.contains("regions")) model["regions"] = {"us-central1"};
  if (const VersionStatus* chosen = status.Find("")) model["defaultVersion"] = PORTENT_TRY(VersionJson(store, *chosen));
  return model;
}

}  // namespace

Result<Json> ModelService::CreateModel(const ModelName& project, const NewResource& model) {
  const ModelName name{project.project, model.name};
  return manager_.CreateModel(name, Dump(model.details)).and_then([&] { return GetModel(name); });
}

Result<Json> ModelService::GetModel(const ModelName& name) {
  return manager_.WithStore(
      [&](Store& store) -> Result<Json> { return ModelJson(store, PORTENT_TRY(catalog_.Status(name))); });
}

Result<Json> ModelService::ListModels(const ModelName& project, const PageRequest& page) {
  return manager_.WithStore([&](Store& store) {
    std::vector<ModelStatus> rest = catalog_.List(project.project);
    std::erase_if(rest, [&](const ModelStatus& model) { return model.name.model <= page.after; });
    return EncodePage(
        "models", rest, page.size, +[](const ModelStatus& model) { return model.name.model; },
        [&](const ModelStatus& model) { return ModelJson(store, model); });
  });
}

Result<Json> ModelService::DeleteModel(const ModelName& name) { return Describe(manager_.DeleteModel(name)); }

Result<Json> ModelService::CreateVersion(const ModelName& model, const NewResource& version) {
  return Describe(
      manager_.CreateVersion(model.WithVersion(version.name), version.deployment_uri, Dump(version.details)));
}

Result<Json> ModelService::GetVersion(const ModelName& name) {
  return manager_.WithStore([&](Store& store) -> Result<Json> {
    const ModelStatus model = PORTENT_TRY(catalog_.Status(name));
    return VersionJson(store, *model.Find(name.version));
  });
}

Result<Json> ModelService::ListVersions(const ModelName& model, const PageRequest& page) {
  return manager_.WithStore([&](Store& store) -> Result<Json> {
    std::vector<VersionStatus> rest = PORTENT_TRY(catalog_.Status(model)).versions;
    std::erase_if(rest, [&](const VersionStatus& version) {
      return !page.after.empty() && !VersionOrder()(page.after, version.name.version);
    });
    return EncodePage(
        "versions", rest, page.size, +[](const VersionStatus& version) { return version.name.version; },
        [&](const VersionStatus& version) { return VersionJson(store, version); });
  });
}

Result<Json> ModelService::DeleteVersion(const ModelName& name) { return Describe(manager_.DeleteVersion(name)); }

Result<Json> ModelService::SetDefault(const ModelName& name) {
  return manager_.SetDefault(name).and_then([&] { return GetVersion(name); });
}

Result<Json> ModelService::GetOperation(const ModelName& project, std::string_view id) {
  return Describe(manager_.WithStore([&](Store& store) { return store.FindOperation(project.project, id); }));
}

Result<Json> ModelService::ListOperations(const ModelName& project, const PageRequest& page) {
  return manager_.WithStore([&](Store& store) -> Result<Json> {
    return EncodePage(
        "operations", PORTENT_TRY(store.Operations(project.project, page.after, page.size + 1)), page.size,
        +[](const OperationRecord& operation) { return operation.id; },
        [&](const OperationRecord& operation) { return OperationJson(store, operation); });
  });
}

Result<Json> ModelService::CancelOperation(const ModelName& project, std::string_view id) {
  return manager_.CancelOperation(project.project, id).transform([] { return Json::object(); });
}

Result<Json> ModelService::Describe(const Result<OperationRecord>& operation) {
  if (!operation) return std::unexpected(operation.error());
  return manager_.WithStore([&](Store& store) { return OperationJson(store, *operation); });
}

Result<Json> ModelService::OperationJson(Store& store, const OperationRecord& operation) const {
  const auto type = [&](std::string_view name) {
    return fmt::format("type.googleapis.com/google.cloud.ml.{}.{}", api_, name);
  };
  const ModelName& target = operation.target;
  Json metadata = {{"@type", type("OperationMetadata")},
                   {"createTime", operation.created},
                   {"startTime", operation.created},
                   {"operationType", operation.type},
                   {"modelName", target.WithVersion("").Path()},
                   {"isCancellationRequested", operation.cancel_requested}};
  Json response = {{"@type", "type.googleapis.com/google.protobuf.Empty"}};
  if (!target.version.empty()) metadata["version"] = {{"name", target.Path()}};
  if (operation.type == "CREATE_VERSION") {
    // The version may have been deleted since, and another made under its name.
    const std::optional<VersionRecord> stored = PORTENT_TRY(store.FindVersion(target));
    if (const auto model = catalog_.Status(target); model && stored && stored->operation == operation.id) {
      metadata["version"] = PORTENT_TRY(VersionJson(store, *model->Find(target.version)));
    }
    response = metadata["version"];
    response["@type"] = type("Version");
  }

  const bool done = !operation.ended.empty();
  if (done) metadata["endTime"] = operation.ended;
  Json json = {{"name", fmt::format("projects/{}/operations/{}", target.project, operation.id)},
               {"metadata", metadata},
               {"done", done}};
  if (!operation.error.empty()) {
    json["error"] = {{"code", ToWire(operation.cancelled ? Code::kCancelled : Code::kNotNow).rpc},
                     {"message", operation.error}};
  } else if (done) {
    json["response"] = response;
  }
  return json;
}

}  // namespace portent

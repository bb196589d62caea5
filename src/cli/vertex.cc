#include "cli/vertex.h"

#include "base/environment.h"
#include "base/numbers.h"

namespace portent {

Result<VertexSettings> VertexSettings::FromEnvironment() {
  VertexSettings settings{.storage = Variable("AIP_STORAGE_URI")};
  if (const std::string port = Variable("AIP_HTTP_PORT"); !port.empty()) {
    settings.port = ParseNumber<uint16_t>(port);
    if (!settings.port) {
      return Fail(Code::kInvalid, "AIP_HTTP_PORT is {:?}, but must be a port number", port);
    }
  }

  const std::string endpoint = Variable("AIP_ENDPOINT_ID");
  const std::string deployed = Variable("AIP_DEPLOYED_MODEL_ID");
  const std::string base =
      endpoint.empty() || deployed.empty() ? "" : fmt::format("/v1/endpoints/{}/deployedModels/{}", endpoint, deployed);
  settings.routes = {Variable("AIP_HEALTH_ROUTE", base),
                     Variable("AIP_PREDICT_ROUTE", base.empty() ? "" : base + ":predict"), Variable("AIP_MODEL_NAME")};
  for (const std::string& path : {settings.routes.health_path, settings.routes.predict_path}) {
    if (!path.empty() && (!path.starts_with('/') || path.find_first_of("{}?%") != std::string::npos)) {
      return Fail(Code::kInvalid, "the AIP_ route {:?} must be a plain path that starts with a slash", path);
    }
  }
  return settings;
}

Result<std::filesystem::path> VertexSettings::Folder() const {
  constexpr std::string_view kFile = "file://";
  if (storage.starts_with(kFile)) return storage.substr(kFile.size());
  if (!storage.contains("://")) return storage;
  return Fail(Code::kInvalid,
              "AIP_STORAGE_URI is {:?}, but only a local folder can be served; copy the model into the container, and "
              "give its path",
              storage);
}

}  // namespace portent

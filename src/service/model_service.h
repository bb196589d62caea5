#pragma once

#include "catalog/manager.h"
#include "formats/resources.h"

namespace portent {

// Cloud ML's models, versions and operations as JSON resources. Its calls block. It is made for one request.
class ModelService {
 public:
  // `api` is "v1" or "v1beta1".
  ModelService(Catalog& catalog, Manager& manager, std::string_view api)
      : catalog_(catalog), manager_(manager), api_(api) {}

  Result<Json> CreateModel(const ModelName& project, const NewResource& model);
  Result<Json> GetModel(const ModelName& name);
  Result<Json> ListModels(const ModelName& project, const PageRequest& page);
  Result<Json> DeleteModel(const ModelName& name);

  Result<Json> CreateVersion(const ModelName& model, const NewResource& version);
  Result<Json> GetVersion(const ModelName& name);
  Result<Json> ListVersions(const ModelName& model, const PageRequest& page);
  Result<Json> DeleteVersion(const ModelName& name);
  Result<Json> SetDefault(const ModelName& name);

  Result<Json> GetOperation(const ModelName& project, std::string_view id);
  Result<Json> ListOperations(const ModelName& project, const PageRequest& page);
  Result<Json> CancelOperation(const ModelName& project, std::string_view id);

 private:
  Result<Json> Describe(const Result<OperationRecord>& operation);
  Result<Json> OperationJson(Store& store, const OperationRecord& operation) const;

  Catalog& catalog_;
  Manager& manager_;
  std::string_view api_;
};

}  // namespace portent

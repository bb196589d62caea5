#pragma once

#include "catalog/catalog.h"
#include "catalog/deployment.h"
#include "catalog/store.h"

namespace portent {

// Makes the changes that callers ask for: in the store first, so that whatever is acknowledged survives a crash, and
// then in the catalog. Any thread may use it, and its calls block.
class Manager {
 public:
  struct Options {
    std::string project;  // The served folder's. Only it may deploy from that folder.
    std::filesystem::path served;
    std::vector<std::filesystem::path> roots;  // Any project may deploy from these.
  };

  Manager(Catalog& catalog, Store store, Options options)
      : catalog_(catalog), options_(std::move(options)), store_(std::move(store)) {}
  // A version that is still being created is left for the next start.
  ~Manager();

  // Tells the catalog what is stored, and deletes copies that nothing refers to.
  Result<void> Restore();
  // Loads those versions, and takes up the ones that were being created.
  void Resume(const std::stop_token& stop);

  Result<void> CreateModel(const ModelName& name, std::string details);
  Result<OperationRecord> DeleteModel(const ModelName& name);
  // The operation goes on after this returns.
  Result<OperationRecord> CreateVersion(const ModelName& name, std::string uri, std::string details);
  Result<OperationRecord> DeleteVersion(const ModelName& name);
  Result<void> SetDefault(const ModelName& name);
  Result<void> CancelOperation(std::string_view project, std::string_view id);

  // Triton's calls. Load also tries failed versions again.
  Result<void> Load(const ModelName& name);
  Result<void> SetUnloaded(const ModelName& name, bool unloaded);

  // Runs `use(store)` while nothing else changes the store, or what callers have put in the catalog.
  template <class Use>
  auto WithStore(Use use) {
    const std::lock_guard lock(mutex_);
    return use(store_);
  }

 private:
  // These need `mutex_` held.
  Result<ModelRecord> RecordOf(const ModelName& model);
  Result<void> Commit(const ModelName& model, const std::function<Result<void>(ModelRecord&)>& change);
  void StartDeploying(const VersionRecord& version);
  Result<void> Conclude(VersionRecord version, const Result<void>& outcome);

  void Deploy(const VersionRecord& version, const std::stop_token& stop);
  [[nodiscard]] Roots RootsFor(std::string_view project) const;
  void DeleteCopy(const std::string& operation) const;

  Catalog& catalog_;
  const Options options_;
  std::mutex mutex_;
  Store store_;
  std::vector<VersionRecord> restored_;
  std::map<std::string, std::stop_source, std::less<>> deploying_;  // By operation.
  std::stop_source closing_;
  Workers deployers_{2};
};

}  // namespace portent

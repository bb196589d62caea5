#pragma once

#include <optional>

#include "base/files.h"
#include "catalog/database.h"
#include "catalog/names.h"

namespace portent {

// What callers have said about a model. For one that only the served folder supplies, `folder` is that folder.
struct ModelRecord {
  std::string folder;
  std::string details = "{}";  // JSON: the fields that are only kept and given back.
  std::string default_version;
  bool unloaded = false;
};

inline constexpr std::string_view kStateCreating = "CREATING";
inline constexpr std::string_view kStateReady = "READY";
inline constexpr std::string_view kStateFailed = "FAILED";

// A version made through the API.
struct VersionRecord {
  ModelName name;
  std::string operation;  // The one that made it. Its files are in a folder of this name.
  std::string state;
  std::string error;
  std::string uri;
  std::string created;
  std::string details;
};

struct OperationRecord {
  std::string id;  // Later ones sort later.
  ModelName target;
  std::string type;
  std::string created;
  std::string ended;  // Empty until it is done.
  bool cancel_requested = false;
  bool cancelled = false;
  std::string error;
};

inline constexpr std::string_view kJobQueued = "QUEUED";
inline constexpr std::string_view kJobPreparing = "PREPARING";
inline constexpr std::string_view kJobRunning = "RUNNING";
inline constexpr std::string_view kJobSucceeded = "SUCCEEDED";
inline constexpr std::string_view kJobFailed = "FAILED";
inline constexpr std::string_view kJobCancelling = "CANCELLING";
inline constexpr std::string_view kJobCancelled = "CANCELLED";

struct JobRecord {
  std::string id;
  std::string sequence;  // Later ones sort later.
  ModelName version;     // That it is pinned to. Only the project, if it names a folder.
  std::string digest;    // Of that version's files.
  std::string request;   // The body that created it.
  std::string state;
  std::string error;
  std::string created;
  std::string started;
  std::string ended;  // Empty until it is over.
  uint64_t predictions = 0;
  uint64_t errors = 0;
  double progress = 0;
  double hours = 0;
};

// catalog.db in the state folder, and the copies of versions beside it. For one thread at a time.
class Store {
 public:
  // One server at a time holds a state folder. Any other, or one that can't write there, gets an empty store that
  // refuses changes. `served` tells which folder's records apply.
  static Result<Store> Open(const std::filesystem::path& state, std::string served);

  [[nodiscard]] const Result<void>& writable() const { return writable_; }
  [[nodiscard]] const std::string& served() const { return served_; }
  [[nodiscard]] const std::filesystem::path& copies() const { return copies_; }

  // The puts and erases that `changes` makes take effect together.
  Result<void> Change(const std::function<Result<void>()>& changes);

  Result<std::vector<ModelName>> ModelNames();
  Result<std::optional<ModelRecord>> FindModel(const ModelName& name);
  Result<void> PutModel(const ModelName& name, const ModelRecord& model);
  Result<void> EraseModel(const ModelName& name);

  Result<std::vector<VersionRecord>> AllVersions();
  Result<std::optional<VersionRecord>> FindVersion(const ModelName& name);
  Result<void> PutVersion(const VersionRecord& version);
  Result<void> EraseVersion(const ModelName& name);
  // The folders in copies() whose versions were deleted or failed.
  Result<std::vector<std::string>> AbandonedCopies();

  Result<std::vector<OperationRecord>> Operations(std::string_view project, std::string_view after, size_t most);
  Result<OperationRecord> FindOperation(std::string_view project, std::string_view id);
  Result<void> PutOperation(const OperationRecord& operation);

  // Newest first. In the patterns, * stands for anything. An empty `before` starts from the newest.
  Result<std::vector<JobRecord>> Jobs(std::string_view project, std::string_view id_pattern,
                                      std::string_view state_pattern, std::string_view before, size_t most);
  // Of every project, oldest first.
  Result<std::vector<JobRecord>> UnfinishedJobs();
  Result<JobRecord> FindJob(std::string_view project, std::string_view id);
  Result<void> PutJob(const JobRecord& job);

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  Database database_;
  Descriptor lock_;
  Result<void> writable_;
  std::string served_;
  std::filesystem::path copies_;
};

}  // namespace portent

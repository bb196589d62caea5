#include "catalog/manager.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "base/ids.h"
#include "catalog/hub/names.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostDeploying = 100;

ModelChoices ChoicesIn(const ModelRecord& record) {
  return {record.folder.empty(), record.default_version, record.unloaded};
}

Result<OperationRecord> NewOperation(const ModelName& target, const char* type) {
  return OperationRecord{PORTENT_TRY(NewOrderedId()), target, type, Rfc3339()};
}

Result<OperationRecord> InstantOperation(const ModelName& target, const char* type) {
  OperationRecord operation = PORTENT_TRY(NewOperation(target, type));
  operation.ended = operation.created;
  return operation;
}

}  // namespace

Manager::~Manager() {
  closing_.request_stop();
  const std::lock_guard lock(mutex_);
  for (std::stop_source& stop : deploying_ | std::views::values) stop.request_stop();
}

Result<void> Manager::Restore() {
  const std::lock_guard lock(mutex_);
  if (!store_.writable()) {
    spdlog::warn("stored models are not served, and none can be changed: {}", store_.writable().error().message);
    return {};
  }
  for (const ModelName& name : PORTENT_TRY(store_.ModelNames())) {
    catalog_.Choose(name, ChoicesIn(PORTENT_TRY(RecordOf(name))));
  }
  restored_ = PORTENT_TRY(store_.AllVersions());
  for (const VersionRecord& version : restored_) {
    std::optional<Result<ModelFile>> file;
    if (version.state == kStateReady) file = FindDeployed(store_.copies() / version.operation);
    if (version.state == kStateFailed) file = Fail(Code::kUnavailable, "{}", version.error);
    catalog_.Announce(version.name, Source::kApi, file);
  }
  // A crash can come between recording a deletion or a failure and removing the files.
  for (const std::string& operation : PORTENT_TRY(store_.AbandonedCopies())) DeleteCopy(operation);
  return {};
}

void Manager::Resume(const std::stop_token& stop) {
  for (const VersionRecord& version : std::exchange(restored_, {})) {
    if (stop.stop_requested()) return;
    if (version.state == kStateReady) {
      std::ignore = catalog_.Load(version.name, Catalog::Need::kChecked, stop);  // It logs why.
    }
    catalog_.ReleaseIdle();
    if (const std::lock_guard lock(mutex_); version.state == kStateCreating) StartDeploying(version);
  }
}

Result<ModelRecord> Manager::RecordOf(const ModelName& model) {
  return PORTENT_TRY(store_.FindModel(model)).value_or(ModelRecord{.folder = store_.served()});
}

// One transaction, in which `change` may edit the model's record and put or erase others.
Result<void> Manager::Commit(const ModelName& model, const std::function<Result<void>(ModelRecord&)>& change) {
  ModelRecord record = PORTENT_TRY(RecordOf(model));
  PORTENT_TRY(store_.Change([&] { return change(record).and_then([&] { return store_.PutModel(model, record); }); }));
  catalog_.Choose(model, ChoicesIn(record));
  return {};
}

Result<void> Manager::CreateModel(const ModelName& name, std::string details) {
  if (name.project != options_.project && !IsPlainName(name.project)) {
    return Fail(Code::kInvalid, "the project {} must be up to 128 letters, digits and ._- with no dot first",
                Quoted(name.project));
  }
  const std::lock_guard lock(mutex_);
  if (catalog_.Status(name)) {
    return Fail(Code::kExists, "{} already exists; add a version to it, or choose another name", name);
  }
  return Commit(name, [&](ModelRecord& record) -> Result<void> {
    record = {.details = std::move(details)};
    return {};
  });
}

Result<OperationRecord> Manager::DeleteModel(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  if (const size_t count = PORTENT_TRY(catalog_.Status(name)).versions.size(); count > 0) {
    return Fail(Code::kNotNow, "{} still has {} version{}; delete those first", name, count, count == 1 ? "" : "s");
  }
  OperationRecord operation = PORTENT_TRY(InstantOperation(name, "DELETE_MODEL"));
  PORTENT_TRY(
      store_.Change([&] { return store_.EraseModel(name).and_then([&] { return store_.PutOperation(operation); }); }));
  catalog_.Choose(name, {});
  return operation;
}

Result<OperationRecord> Manager::CreateVersion(const ModelName& name, std::string uri, std::string details) {
  const std::lock_guard lock(mutex_);
  if (PORTENT_TRY(catalog_.Status(name.WithVersion(""))).Find(name.version) != nullptr) {
    return Fail(Code::kExists, "{} already exists; delete it, or choose another name", name);
  }
  PORTENT_TRY(CheckDeploymentUri(uri, RootsFor(name.project)));
  if (deploying_.size() >= kMostDeploying) {
    return Fail(Code::kBusy, "{} versions are already being created; wait for some to finish", kMostDeploying);
  }
  OperationRecord operation = PORTENT_TRY(NewOperation(name, "CREATE_VERSION"));
  const VersionRecord version{name,           operation.id,      std::string(kStateCreating), "",
                              std::move(uri), operation.created, std::move(details)};
  PORTENT_TRY(Commit(name, [&](ModelRecord& record) {
    record.folder.clear();  // It no longer depends on which folder is served.
    return store_.PutVersion(version).and_then([&] { return store_.PutOperation(operation); });
  }));
  catalog_.Announce(name, Source::kApi, std::nullopt);
  StartDeploying(version);
  return operation;
}

void Manager::StartDeploying(const VersionRecord& version) {
  std::stop_source& stop = deploying_[version.operation];
  const Result<OperationRecord> operation = store_.FindOperation(version.name.project, version.operation);
  if (operation && operation->cancel_requested) stop.request_stop();
  deployers_.Post([this, version, token = stop.get_token()] { Deploy(version, token); });
}

void Manager::Deploy(const VersionRecord& version, const std::stop_token& stop) {
  const auto bring_in = [&] -> Result<void> {
    const Patience patience{.stop = stop};
    PORTENT_TRY(patience.Check());
    const fs::path copy = store_.copies() / version.operation;
    catalog_.Announce(version.name, Source::kApi,
                      PORTENT_TRY(CopyDeployment(version.uri, RootsFor(version.name.project), copy, stop)));
    PORTENT_TRY(catalog_.Load(version.name, Catalog::Need::kInMemory, stop));
    return patience.Check();
  };
  Result<void> outcome = bring_in();

  std::unique_lock lock(mutex_);
  deploying_.erase(version.operation);
  if (outcome) outcome = Conclude(version, outcome);
  if (outcome) return spdlog::info("{} is ready", version.name);

  const Result<OperationRecord> operation = store_.FindOperation(version.name.project, version.operation);
  if (stop.stop_requested() && operation && !operation->cancel_requested) return;
  spdlog::error("{} was not created: {:?}", version.name, outcome.error().message);
  catalog_.Remove(version.name, Source::kApi);
  catalog_.Announce(version.name, Source::kApi, std::unexpected(outcome.error()));
  DeleteCopy(version.operation);  // First, in case the disk is full.
  Result<void> recorded = Conclude(version, outcome);
  if (!recorded) spdlog::error("{}; it will be tried again", recorded.error().message);
  while (!recorded) {
    lock.unlock();
    if (!Rest(std::chrono::seconds(1), closing_.get_token())) return;
    lock.lock();
    recorded = Conclude(version, outcome);
  }
}

Result<void> Manager::Conclude(VersionRecord version, const Result<void>& outcome) {
  OperationRecord operation = PORTENT_TRY(store_.FindOperation(version.name.project, version.operation));
  operation.ended = Rfc3339();
  version.state = outcome ? kStateReady : kStateFailed;
  if (!outcome) {
    operation.cancelled = outcome.error().code == Code::kCancelled;
    operation.error = version.error = operation.cancelled ? "its creation was cancelled" : outcome.error().message;
  }
  const bool is_first = outcome && PORTENT_TRY(catalog_.Status(version.name)).Find("") == nullptr;
  return Commit(version.name, [&](ModelRecord& record) {
    if (is_first) record.default_version = version.name.version;
    return store_.PutVersion(version).and_then([&] { return store_.PutOperation(operation); });
  });
}

Result<OperationRecord> Manager::DeleteVersion(const ModelName& name) {
  const std::lock_guard lock(mutex_);
  const ModelStatus model = PORTENT_TRY(catalog_.Status(name));
  const std::optional<VersionRecord> version = PORTENT_TRY(store_.FindVersion(name));
  if (!version) return Fail(Code::kNotNow, "{} is in the served folder; to delete it, remove it from there", name);
  if (version->state == kStateCreating) {
    return Fail(Code::kNotNow, "{} is being created; wait for that, or cancel operation {}", name, version->operation);
  }
  if (model.Find(name.version)->is_default && model.versions.size() > 1) {
    return Fail(Code::kNotNow, "{} is the default; set another as the default, or delete the others first", name);
  }
  for (const JobRecord& job : PORTENT_TRY(store_.UnfinishedJobs())) {
    if (job.version == name) {
      return Fail(Code::kNotNow, "job {} needs {}; wait for it, or cancel it", Quoted(job.id), name);
    }
  }
  OperationRecord operation = PORTENT_TRY(InstantOperation(name, "DELETE_VERSION"));
  PORTENT_TRY(Commit(name, [&](ModelRecord& record) {
    if (record.default_version == name.version) record.default_version.clear();
    return store_.EraseVersion(name).and_then([&] { return store_.PutOperation(operation); });
  }));
  catalog_.Remove(name, Source::kApi);
  DeleteCopy(version->operation);
  return operation;
}

Result<void> Manager::SetDefault(const ModelName& name) {
  const auto check = [&] -> Result<void> {
    const std::optional<VersionRecord> stored = PORTENT_TRY(store_.FindVersion(name));
    const bool ready = PORTENT_TRY(catalog_.Status(name)).Find(name.version)->state == VersionStatus::State::kReady;
    if (ready && (!stored || stored->state == kStateReady)) return {};
    return Fail(Code::kNotNow, "{} is not READY, so it cannot be the default", name);
  };
  PORTENT_TRY(WithStore([&](Store& /*store*/) { return check(); }));
  // Warm first, so that no request waits for it. If that fails, it is no longer ready.
  std::ignore = catalog_.Load(name, Catalog::Need::kChecked);

  const std::lock_guard lock(mutex_);
  return Commit(name, [&](ModelRecord& record) {
    record.default_version = name.version;
    return check();
  });
}

Result<void> Manager::CancelOperation(std::string_view project, std::string_view id) {
  const std::lock_guard lock(mutex_);
  OperationRecord operation = PORTENT_TRY(store_.FindOperation(project, id));
  if (!operation.ended.empty()) return {};
  operation.cancel_requested = true;
  PORTENT_TRY(store_.Change([&] { return store_.PutOperation(operation); }));
  if (const auto found = deploying_.find(id); found != deploying_.end()) found->second.request_stop();
  return {};
}

Result<void> Manager::Load(const ModelName& name) {
  const ModelStatus before = PORTENT_TRY(catalog_.Status(name));
  if (before.unloaded) PORTENT_TRY(SetUnloaded(name, false));
  for (const VersionStatus& version : before.versions) {
    if (version.state == VersionStatus::State::kFailed) {
      std::ignore = catalog_.Load(version.name, Catalog::Need::kChecked);
    }
  }
  const ModelStatus model = PORTENT_TRY(catalog_.Status(name));
  const VersionStatus* chosen = model.Find("");
  if (chosen == nullptr) return Fail(Code::kNotNow, "{} has no version to load; create one", name);
  return catalog_.Load(chosen->name, Catalog::Need::kInMemory);
}

Result<void> Manager::SetUnloaded(const ModelName& name, bool unloaded) {
  const std::lock_guard lock(mutex_);
  PORTENT_TRY(catalog_.Status(name));
  return Commit(name, [&](ModelRecord& record) -> Result<void> {
    record.unloaded = unloaded;
    return {};
  });
}

Roots Manager::RootsFor(std::string_view project) const {
  Roots roots{options_.roots, store_.copies()};  // The copies have other projects' models.
  if (project == options_.project) roots.allowed.push_back(options_.served);
  return roots;
}

void Manager::DeleteCopy(const std::string& operation) const {
  std::error_code error;  // The next start tries again.
  fs::remove_all(store_.copies() / operation, error);
}

}  // namespace portent

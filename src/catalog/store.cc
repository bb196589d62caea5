#include "catalog/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <ranges>

#include "base/text.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

// To change the schema, add a step. Never edit one that has been released.
constexpr const char* kSchema[] = {R"(
  CREATE TABLE models (
    project TEXT, model TEXT, folder TEXT, details TEXT, default_version TEXT, unloaded TEXT,
    PRIMARY KEY (project, model, folder)) STRICT;
  CREATE TABLE versions (
    project TEXT, model TEXT, version TEXT, operation TEXT, state TEXT, error TEXT, uri TEXT, created TEXT,
    details TEXT, PRIMARY KEY (project, model, version)) STRICT;
  CREATE TABLE operations (
    project TEXT, id TEXT, model TEXT, version TEXT, type TEXT, created TEXT, ended TEXT, cancel_requested TEXT,
    cancelled TEXT, error TEXT, PRIMARY KEY (project, id)) STRICT;)",
                                   R"(
  CREATE TABLE jobs (
    id TEXT, sequence TEXT, project TEXT, model TEXT, version TEXT, digest TEXT, request TEXT, state TEXT, error TEXT,
    created TEXT, started TEXT, ended TEXT, predictions TEXT, errors TEXT, progress TEXT, hours TEXT,
    PRIMARY KEY (project, id)) STRICT;
  CREATE INDEX jobs_in_order ON jobs (project, sequence);
  CREATE INDEX unfinished_jobs ON jobs (sequence) WHERE ended = '';)"};

using Row = Database::Row;

std::string_view Flag(bool set) { return set ? "1" : "0"; }

ModelName ToName(const Row& row) { return {row[0], row[1]}; }
ModelRecord ToModel(const Row& row) { return {row[2], row[3], row[4], row[5] == Flag(true)}; }
VersionRecord ToVersion(const Row& row) {
  return {{row[0], row[1], row[2]}, row[3], row[4], row[5], row[6], row[7], row[8]};
}
OperationRecord ToOperation(const Row& row) {
  return {row[1], {row[0], row[2], row[3]}, row[4], row[5], row[6], row[7] == Flag(true), row[8] == Flag(true), row[9]};
}
JobRecord ToJob(const Row& row) {
  return {row[0],
          row[1],
          {row[2], row[3], row[4]},
          row[5],
          row[6],
          row[7],
          row[8],
          row[9],
          row[10],
          row[11],
          std::stoull(row[12]),
          std::stoull(row[13]),
          std::stod(row[14]),
          std::stod(row[15])};
}

template <class Record>
Result<std::vector<Record>> All(Result<std::vector<Row>> rows, Record (*convert)(const Row&)) {
  return PORTENT_TRY(rows) | std::views::transform(convert) | std::ranges::to<std::vector>();
}

template <class Record>
Result<std::optional<Record>> First(Result<std::vector<Row>> rows, Record (*convert)(const Row&)) {
  return rows.transform([&](const auto& all) { return all.empty() ? std::nullopt : std::optional(convert(all[0])); });
}

Result<Descriptor> Hold(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return Fail(Code::kNotNow, "cannot create {:?} ({}); give --state", folder.string(), error.message());
  Descriptor lock(folder, O_RDONLY | O_DIRECTORY);
  if (!lock) return SystemFault("open", folder);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  return Fail(Code::kNotNow, "another server holds {:?}; give this one its own --state", folder.parent_path().string());
}

}  // namespace

Result<Store> Store::Open(const fs::path& state, std::string served) {
  Result<Descriptor> lock = Hold(state / "versions");
  Store store(PORTENT_TRY(Database::Open(lock ? state / "catalog.db" : "", kSchema)));
  store.writable_ = lock.transform([&](Descriptor& held) { store.lock_ = std::move(held); });
  store.served_ = std::move(served);
  store.copies_ = fs::absolute(state / "versions");
  return store;
}

Result<void> Store::Change(const std::function<Result<void>()>& changes) {
  return writable_.and_then([&] { return database_.Transaction(changes); });
}

Result<std::vector<ModelName>> Store::ModelNames() {
  return All(database_.Query("SELECT DISTINCT project, model FROM models WHERE folder IN ('', ?)", {served_}), ToName);
}

Result<std::optional<ModelRecord>> Store::FindModel(const ModelName& name) {
  return First(
      database_.Query("SELECT * FROM models WHERE project = ? AND model = ? AND folder IN ('', ?) ORDER BY folder",
                      {name.project, name.model, served_}),
      ToModel);
}

Result<void> Store::PutModel(const ModelName& name, const ModelRecord& model) {
  PORTENT_TRY(EraseModel(name));
  return database_.Run(
      "INSERT INTO models VALUES (?, ?, ?, ?, ?, ?)",
      {name.project, name.model, model.folder, model.details, model.default_version, Flag(model.unloaded)});
}

Result<void> Store::EraseModel(const ModelName& name) {
  return database_.Run("DELETE FROM models WHERE project = ? AND model = ? AND folder IN ('', ?)",
                       {name.project, name.model, served_});
}

Result<std::vector<VersionRecord>> Store::AllVersions() {
  return All(database_.Query("SELECT * FROM versions ORDER BY operation"), ToVersion);
}

Result<std::optional<VersionRecord>> Store::FindVersion(const ModelName& name) {
  return First(database_.Query("SELECT * FROM versions WHERE project = ? AND model = ? AND version = ?",
                               {name.project, name.model, name.version}),
               ToVersion);
}

Result<void> Store::PutVersion(const VersionRecord& version) {
  const auto& [name, operation, state, error, uri, created, details] = version;
  return database_.Run("REPLACE INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       {name.project, name.model, name.version, operation, state, error, uri, created, details});
}

Result<void> Store::EraseVersion(const ModelName& name) {
  return database_.Run("DELETE FROM versions WHERE project = ? AND model = ? AND version = ?",
                       {name.project, name.model, name.version});
}

// Only those that this database made: a folder that it doesn't know of may be all that is left of someone's model.
Result<std::vector<std::string>> Store::AbandonedCopies() {
  return All(
      database_.Query("SELECT id FROM operations WHERE type = 'CREATE_VERSION'"
                      " AND id NOT IN (SELECT operation FROM versions WHERE state != ?)",
                      {kStateFailed}),
      +[](const Row& row) { return row[0]; });
}

Result<std::vector<OperationRecord>> Store::Operations(std::string_view project, std::string_view after, size_t most) {
  return All(database_.Query("SELECT * FROM operations WHERE project = ? AND id > ? ORDER BY id LIMIT ?",
                             {project, after, std::to_string(most)}),
             ToOperation);
}

Result<OperationRecord> Store::FindOperation(std::string_view project, std::string_view id) {
  const auto found = PORTENT_TRY(
      First(database_.Query("SELECT * FROM operations WHERE project = ? AND id = ?", {project, id}), ToOperation));
  if (!found) return Fail(Code::kNotFound, "project {} has no operation {}", Quoted(project), Quoted(id));
  return *found;
}

Result<void> Store::PutOperation(const OperationRecord& operation) {
  const auto& [id, target, type, created, ended, cancel_requested, cancelled, error] = operation;
  return database_.Run("REPLACE INTO operations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       {target.project, id, target.model, target.version, type, created, ended, Flag(cancel_requested),
                        Flag(cancelled), error});
}

Result<std::vector<JobRecord>> Store::Jobs(std::string_view project, std::string_view id_pattern,
                                           std::string_view state_pattern, std::string_view before, size_t most) {
  return All(database_.Query("SELECT * FROM jobs WHERE project = ? AND id GLOB ? AND state GLOB ? AND sequence < ?"
                             " ORDER BY sequence DESC LIMIT ?",
                             {project, id_pattern, state_pattern, before.empty() ? "~" : before, std::to_string(most)}),
             ToJob);
}

Result<std::vector<JobRecord>> Store::UnfinishedJobs() {
  return All(database_.Query("SELECT * FROM jobs WHERE ended = '' ORDER BY sequence"), ToJob);
}

Result<JobRecord> Store::FindJob(std::string_view project, std::string_view id) {
  const auto found =
      PORTENT_TRY(First(database_.Query("SELECT * FROM jobs WHERE project = ? AND id = ?", {project, id}), ToJob));
  if (!found) return Fail(Code::kNotFound, "project {} has no job {}", Quoted(project), Quoted(id));
  return *found;
}

Result<void> Store::PutJob(const JobRecord& job) {
  const auto& [id, sequence, pinned, digest, request, state, error, created, started, ended, predictions, errors,
               progress, hours] = job;
  return database_.Run(
      "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {id, sequence, pinned.project, pinned.model, pinned.version, digest, request, state, error, created, started,
       ended, fmt::to_string(predictions), fmt::to_string(errors), fmt::to_string(progress), fmt::to_string(hours)});
}

}  // namespace portent

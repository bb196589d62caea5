#include "service/job_queue.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/ids.h"
#include "batch/child_job.h"
#include "catalog/deployment.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostUnfinished = 1000;
constexpr size_t kMostCrashes = 3;
constexpr auto kRetryInterval = std::chrono::seconds(2);

// From projects/P/models/M, or the same with /versions/V.
Result<ModelName> ParseModelName(const NewJob& request, const std::string& project) {
  const bool has_version = request.model_name.empty();
  const std::string& path = has_version ? request.version_name : request.model_name;
  auto parts = path | std::views::split('/') | std::ranges::to<std::vector<std::string>>();
  parts.resize(6);
  ModelName name{project, parts[3], parts[5]};
  if (name.Path() == path && !name.model.empty() && has_version != name.version.empty()) return name;
  return Fail(Code::kInvalid, "{} is {}, but must be like {}", has_version ? "versionName" : "modelName", Quoted(path),
              Quoted(ModelName{project, "M", has_version ? "V" : ""}.Path()));
}

// In the last second or two.
bool HasRequests(const Catalog& catalog) {
  const auto is_in_use = [lately = std::time(nullptr) - 2](const VersionStatus& version) {
    return version.last_use >= lately;
  };
  return std::ranges::any_of(catalog.List(std::nullopt),
                             [&](const ModelStatus& model) { return std::ranges::any_of(model.versions, is_in_use); });
}

}  // namespace

Result<JobQueue::Chosen> JobQueue::ChooseModel(const NewJob& request, const ModelName& pinned) const {
  if (!request.uri.empty()) {
    const ModelFile file = PORTENT_TRY(FindModelUnder(roots_, "uri", request.uri));
    for (const fs::path& read : Stamp(file).Files()) PORTENT_TRY(roots_.Resolve(read));
    return Chosen{pinned, file, Source::kApi};
  }
  const ModelName name = pinned.model.empty() ? PORTENT_TRY(ParseModelName(request, pinned.project)) : pinned;
  const ModelStatus model = PORTENT_TRY(catalog_.Status(name));
  const VersionStatus* version = model.Find(name.version);
  if (version == nullptr || version->state != VersionStatus::State::kReady || !version->file) {
    return Fail(Code::kNotNow, "{} is not READY; wait for it, or name another", name);
  }
  return Chosen{version->name, {fs::absolute(version->file->path), version->file->kind}, version->source};
}

Result<BatchSpec> JobQueue::ToSpec(const NewJob& request, const Chosen& model) const {
  // A relative path stays so, for the sake of messages and keys.
  const auto check = [&](std::string_view field, const std::string& uri) -> Result<fs::path> {
    const std::optional<fs::path> path = Roots().Locate(uri);
    if (!path) return Fail(Code::kInvalid, "{} has {}, which is not a path on the server", field, Quoted(uri));
    if (roots_.allowed.empty()) return Fail(Code::kInvalid, "jobs need a server that was started with --allow-root");
    return roots_.CheckDirect(roots_.allowed.front() / *path).transform([&] { return *path; });
  };
  BatchSpec spec{.model_name = request.uri.empty() ? model.name.Path() : request.uri,
                 .model = model.file,
                 .output = PORTENT_TRY(check("outputPath", request.output)),
                 .settings = request.settings,
                 .roots = roots_};
  for (const std::string& pattern : request.inputs) spec.inputs.push_back(PORTENT_TRY(check("inputPaths", pattern)));
  return spec;
}

Result<JobRecord> JobQueue::Create(const std::string& project, const Bytes& body) {
  const NewJob request = PORTENT_TRY(DecodeNewJob(body));
  const Chosen model = PORTENT_TRY(ChooseModel(request, {project}));
  PORTENT_TRY(ToSpec(request, model));
  JobRecord job{.id = request.id,
                .sequence = PORTENT_TRY(NewOrderedId()),
                .version = model.name,
                .digest = PORTENT_TRY(Stamp(model.file).Digest()),
                .request = std::string(body.view()),
                .state = std::string(kJobQueued),
                .created = Rfc3339()};

  const std::lock_guard lock(mutex_);
  if (Find(project, job.id)) {
    return Fail(Code::kExists, "project {} already has a job {}; choose another jobId", Quoted(project),
                Quoted(job.id));
  }
  PORTENT_TRY(manager_.WithStore([&](Store& store) -> Result<void> {
    if (PORTENT_TRY(store.UnfinishedJobs()).size() >= kMostUnfinished) {
      return Fail(Code::kBusy, "{} jobs are already waiting; wait for some to finish", kMostUnfinished);
    }
    if (request.uri.empty()) PORTENT_TRY(catalog_.Status(job.version));  // It may have been deleted meanwhile.
    return store.Change([&] { return store.PutJob(job); });
  }));
  created_ = true;
  wake_.notify_one();
  return job;
}

Result<JobRecord> JobQueue::Find(std::string_view project, std::string_view id) {
  if (running_ && running_->job.version.project == project && running_->job.id == id) return running_->job;
  return manager_.WithStore([&](Store& store) { return store.FindJob(project, id); });
}

Result<void> JobQueue::Put(const JobRecord& job) {
  return manager_.WithStore([&](Store& store) { return store.Change([&] { return store.PutJob(job); }); });
}

Result<JobRecord> JobQueue::Get(std::string_view project, std::string_view id) {
  const std::lock_guard lock(mutex_);
  return Find(project, id);
}

Result<std::vector<JobRecord>> JobQueue::List(std::string_view project, const JobFilter& filter,
                                              std::string_view before, size_t most) {
  const std::lock_guard lock(mutex_);
  std::vector<JobRecord> jobs = PORTENT_TRY(
      manager_.WithStore([&](Store& store) { return store.Jobs(project, filter.id, filter.state, before, most); }));
  for (JobRecord& job : jobs) {
    if (running_ && running_->job.sequence == job.sequence) job = running_->job;
  }
  return jobs;
}

Result<void> JobQueue::Cancel(std::string_view project, std::string_view id) {
  const std::lock_guard lock(mutex_);
  JobRecord job = PORTENT_TRY(Find(project, id));
  if (!job.ended.empty()) return {};
  const bool is_running = running_ && running_->job.sequence == job.sequence;
  job.state = is_running ? kJobCancelling : kJobCancelled;
  job.error = "it was cancelled; a new job with the same input and output goes on from where it stopped";
  if (!is_running) job.ended = Rfc3339();
  PORTENT_TRY(Put(job));
  if (is_running) {
    running_->job = job;
    running_->stop.request_stop();
  }
  return {};
}

Result<BatchCounts> JobQueue::Attempt(const JobRecord& job, const std::stop_token& stop) {
  const NewJob request = PORTENT_TRY(DecodeNewJob(Bytes(job.request)));
  const Chosen model = PORTENT_TRY(ChooseModel(request, job.version));
  BatchSpec spec = PORTENT_TRY(ToSpec(request, model));
  spec.model_digest = job.digest;
  spec.keeps_inputs = !job.started.empty();
  LoadOptions options = catalog_.OptionsFor(model.name, model.source);
  options.models = fs::absolute(options.models);
  if (std::error_code absent; fs::exists(options.safety_model, absent))
    options.safety_model = fs::absolute(options.safety_model);

  const auto advance = [&](BatchCounts counts, double progress) {
    const std::lock_guard lock(mutex_);
    JobRecord& live = running_->job;
    std::tie(live.predictions, live.errors, live.progress) = std::tie(counts.predictions, counts.errors, progress);
    if (live.state != kJobPreparing) return;
    live.state = kJobRunning;
    live.error.clear();
    if (live.started.empty()) live.started = Rfc3339();
    std::ignore = Put(live);  // If it is lost, the job still resumes.
  };
  const auto note = [&](std::string_view text) { spdlog::info("job {}: {:?}", Quoted(job.id), text); };
  return RunInChild(catalog_.program(), spec, options, {note, advance}, [&] { return HasRequests(catalog_); }, stop);
}

std::optional<JobRecord> JobQueue::NextDue() {
  for (JobRecord& job : manager_.WithStore(std::mem_fn(&Store::UnfinishedJobs)).value_or({})) {
    const auto setback = setbacks_.find(job.sequence);
    if (setback == setbacks_.end() || setback->second.retry_at <= Clock::now()) return std::move(job);
  }
  return std::nullopt;
}

void JobQueue::Conclude(JobRecord job, const Result<BatchCounts>& outcome) {
  Setback& setback = setbacks_[job.sequence];
  if (outcome) {
    job.state = kJobSucceeded;
    std::tie(job.predictions, job.errors) = std::tie(outcome->predictions, outcome->errors);
    job.progress = 1;
    job.error.clear();
  } else if (job.state == kJobCancelling) {
    job.state = kJobCancelled;
  } else {
    const Code code = outcome.error().code;
    const bool may_pass = code == Code::kUnavailable || (code == Code::kCancelled && ++setback.crashes < kMostCrashes);
    job.state = may_pass ? kJobQueued : kJobFailed;
    job.error = outcome.error().message + (may_pass ? "; it will be tried again" : "");
  }
  if (job.state != kJobQueued) job.ended = Rfc3339();
  spdlog::info("job {} is {}{}", Quoted(job.id), job.state, job.error.empty() ? "" : fmt::format(": {:?}", job.error));

  // What can't be stored is found out again by the next try.
  const Result<void> stored = Put(job);
  if (!stored) spdlog::error("{}", stored.error().message);
  setback.retry_at = Clock::now() + kRetryInterval;
  if (stored && !job.ended.empty()) setbacks_.erase(job.sequence);
}

void JobQueue::Run(const std::stop_token& stop) {
  for (std::unique_lock lock(mutex_); !stop.stop_requested();) {
    std::optional<JobRecord> job = NextDue();
    if (!job) {
      const auto is_woken = [&] { return std::exchange(created_, false); };
      setbacks_.empty() ? wake_.wait(lock, stop, is_woken) : wake_.wait_for(lock, stop, kRetryInterval, is_woken);
      continue;
    }
    if (job->state == kJobCancelling) {
      Conclude(*job, Fail(Code::kCancelled, ""));
      continue;
    }
    job->state = kJobPreparing;
    std::ignore = Put(*job);
    std::stop_source cancel = running_.emplace(*job).stop;
    const std::stop_callback on_stop(stop, [&] { cancel.request_stop(); });
    const auto start = Clock::now();
    lock.unlock();
    const Result<BatchCounts> outcome = Attempt(*job, cancel.get_token());
    lock.lock();
    job = std::exchange(running_, std::nullopt)->job;
    job->hours += std::chrono::duration<double, std::chrono::hours::period>(Clock::now() - start).count();
    outcome || !stop.stop_requested() ? Conclude(*job, outcome) : void(std::ignore = Put(*job));
  }
}

}  // namespace portent

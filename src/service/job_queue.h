#pragma once

#include <condition_variable>

#include "batch/spec.h"
#include "catalog/manager.h"
#include "formats/job_request.h"

namespace portent {

// The server's batch jobs. They are stored before they are acknowledged, and run one at a time, oldest first. Any
// thread may use it, and its calls block.
class JobQueue {
 public:
  JobQueue(Catalog& catalog, Manager& manager, Roots roots)
      : catalog_(catalog), manager_(manager), roots_(std::move(roots)) {}

  Result<JobRecord> Create(const std::string& project, const Bytes& body);
  Result<JobRecord> Get(std::string_view project, std::string_view id);
  // Newest first, from the one before the sequence `before`.
  Result<std::vector<JobRecord>> List(std::string_view project, const JobFilter& filter, std::string_view before,
                                      size_t most);
  Result<void> Cancel(std::string_view project, std::string_view id);

  // Runs jobs until `stop`. The one under way then is left for the next start.
  void Run(const std::stop_token& stop);

 private:
  struct Running {
    JobRecord job;  // Ahead of what is stored.
    std::stop_source stop;
  };
  struct Chosen {
    ModelName name;  // Only its project, for a job that gives a uri.
    ModelFile file;
    Source source;
  };

  [[nodiscard]] Result<Chosen> ChooseModel(const NewJob& request, const ModelName& pinned) const;
  [[nodiscard]] Result<BatchSpec> ToSpec(const NewJob& request, const Chosen& model) const;
  Result<BatchCounts> Attempt(const JobRecord& job, const std::stop_token& stop);

  // These need `mutex_` held.
  Result<JobRecord> Find(std::string_view project, std::string_view id);
  Result<void> Put(const JobRecord& job);
  std::optional<JobRecord> NextDue();
  void Conclude(JobRecord job, const Result<BatchCounts>& outcome);

  Catalog& catalog_;
  Manager& manager_;
  const Roots roots_;

  std::mutex mutex_;  // Taken before the manager's.
  std::condition_variable_any wake_;
  bool created_ = false;
  std::optional<Running> running_;
  struct Setback {
    Clock::time_point retry_at;
    size_t crashes = 0;
  };
  std::map<std::string, Setback> setbacks_;  // By sequence.
};

}  // namespace portent

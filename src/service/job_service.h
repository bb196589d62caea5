#pragma once

#include "service/job_queue.h"

namespace portent {

// Cloud ML's jobs as JSON resources. Its calls block.
class JobService {
 public:
  explicit JobService(JobQueue& jobs) : jobs_(jobs) {}

  Result<Json> CreateJob(const ModelName& project, const Bytes& body);
  Result<Json> GetJob(const ModelName& project, std::string_view id);
  Result<Json> ListJobs(const ModelName& project, const PageRequest& page);
  Result<Json> CancelJob(const ModelName& project, std::string_view id);

 private:
  JobQueue& jobs_;
};

}  // namespace portent

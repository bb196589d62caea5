#include "service/job_service.h"

namespace portent {
namespace {

Result<Json> JobJson(const JobRecord& job) {
  const NewJob request = PORTENT_TRY(DecodeNewJob(Bytes(job.request)));
  Json json = request.details;
  json["state"] = job.state;
  json["createTime"] = job.created;
  if (!job.started.empty()) json["startTime"] = job.started;
  if (!job.ended.empty()) json["endTime"] = job.ended;
  if (!job.error.empty()) json["errorMessage"] = job.error;
  json["predictionOutput"] = {{"outputPath", request.output},
                              {"predictionCount", std::to_string(job.predictions)},
                              {"errorCount", std::to_string(job.errors)},
                              {"nodeHours", job.hours},
                              {"progress", job.progress}};
  if (!job.version.model.empty()) json["predictionOutput"]["versionName"] = job.version.Path();
  return json;
}

}  // namespace

Result<Json> JobService::CreateJob(const ModelName& project, const Bytes& body) {
  return jobs_.Create(project.project, body).and_then(JobJson);
}

Result<Json> JobService::GetJob(const ModelName& project, std::string_view id) {
  return jobs_.Get(project.project, id).and_then(JobJson);
}

Result<Json> JobService::ListJobs(const ModelName& project, const PageRequest& page) {
  const JobFilter filter = PORTENT_TRY(DecodeJobFilter(page.filter));
  return EncodePage(
      "jobs", PORTENT_TRY(jobs_.List(project.project, filter, page.after, page.size + 1)), page.size,
      +[](const JobRecord& job) { return job.sequence; }, JobJson);
}

Result<Json> JobService::CancelJob(const ModelName& project, std::string_view id) {
  return jobs_.Cancel(project.project, id).transform([] { return Json::object(); });
}

}  // namespace portent

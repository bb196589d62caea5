#pragma once

#include "formats/batch_settings.h"
#include "formats/resources.h"

// The requests of Cloud ML's JobService.
namespace portent {

struct NewJob {
  std::string id;
  Json details;  // The fields that are given back, in camel case.

  std::string model_name;  // One of these three.
  std::string version_name;
  std::string uri;
  std::vector<std::string> inputs;
  std::string output;
  BatchSettings settings;
};

Result<NewJob> DecodeNewJob(const Bytes& body);

// Terms such as jobId:rnn* AND state:FAILED.
struct JobFilter {
  std::string id = "*";  // Patterns, in which * stands for anything.
  std::string state = "*";
};
Result<JobFilter> DecodeJobFilter(std::string_view filter);

}  // namespace portent

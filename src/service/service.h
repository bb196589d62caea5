#pragma once

#include "base/json_file.h"
#include "catalog/manager.h"
#include "catalog/served_folder.h"
#include "service/gate.h"
#include "service/job_queue.h"
#include "service/monitor.h"
#include "service/predictions.h"
#include "service/sessions.h"

namespace portent {

// Everything that is served, whichever transport asks. Any thread may use it.
class Service {
 public:
  using Document = std::move_only_function<void(Result<Json>)>;

  using Describer = Json (*)(const Answerer&);

  struct Options {
    std::filesystem::path served;  // A folder, which need not exist yet, or one model file.
    std::filesystem::path state;
    std::vector<std::filesystem::path> roots;
    Catalog::Options catalog;
    Monitor::Options monitor;
    std::string replica;  // Starts the id of each session and handle, so that a proxy can route by it.
  };

  // Finds the models, and loads none.
  static Result<std::unique_ptr<Service>> Open(const Options& options);
  Service(const Options& options, Store store);

  // Loads them, and returns whether it got to the end before `stop`. Each serves as soon as it is ready.
  bool LoadModels(const std::stop_token& stop);
  // Runs jobs, follows the folder and frees what is idle, until `stop`.
  void Watch(const std::stop_token& stop);

  [[nodiscard]] bool IsReady() const { return catalog_.started(); }
  [[nodiscard]] const Limits& limits() const { return catalog_.limits(); }

  Catalog& catalog() { return catalog_; }
  Manager& manager() { return manager_; }
  JobQueue& jobs() { return jobs_; }
  Gate& gate() { return gate_; }
  Monitor& monitor() { return monitor_; }
  Sessions& sessions() { return sessions_; }

  // Runs `work`, which may block, away from the caller's thread, and gives `done` its result.
  void Offload(std::move_only_function<Result<Json>()> work, Document done);

  // Gives `done` what `describe` makes of a tensor model's signature and of the versions that serve.
  void Describe(const Visit& visit, Describer describe, Document done);

  // Gives `done` the SignatureDocument of a model of either kind.
  Result<void> Inspect(const Visit& visit, Document done);

  // Triton's calls. Loading first looks for changes in the folder. It refuses to take a configuration or files.
  Result<void> LoadModel(const Visit& visit, bool has_overrides, Document done);
  void UnloadModel(const Visit& visit, Document done);

  // Of the projects that the caller may see.
  Result<std::string> Metrics(const Visit& visit) const;
  // Of the model that the caller names, or else of all in the project.
  Result<Json> Statistics(const Visit& visit) const;

 private:
  Catalog catalog_;
  Gate gate_;
  Monitor monitor_;
  Manager manager_;
  JobQueue jobs_;
  ServedFolder folder_;
  Sessions sessions_;
  std::atomic<size_t> offloaded_ = 0;
  Workers blocking_{4};
};

}  // namespace portent

#include "service/service.h"

#include <spdlog/spdlog.h>

#include "base/folders.h"
#include "service/model_documents.h"
#include "service/status_documents.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr Clock::duration kLookInterval = std::chrono::milliseconds(200);
// How long a model's files must be left alone before they count as complete.
constexpr Clock::duration kQuiet = std::chrono::milliseconds(500);

// The state folder has the keys, and every project's models.
Roots JobRoots(const Service::Options& options) {
  Roots roots{.withheld = fs::absolute(options.state)};
  for (const fs::path& root : options.roots) roots.allowed.push_back(fs::weakly_canonical(fs::absolute(root)));
  return roots;
}

Json Nothing() { return Json::object(); }

}  // namespace

Result<std::unique_ptr<Service>> Service::Open(const Options& options) {
  auto service = std::make_unique<Service>(
      options, PORTENT_TRY(Store::Open(options.state, fs::absolute(options.served).lexically_normal() / "")));
  PORTENT_TRY(service->manager_.Restore());
  if (std::error_code unreadable;
      options.served != ModelsFolder(options.state) || fs::exists(options.served, unreadable)) {
    PORTENT_TRY(service->folder_.Look());
  }
  if (service->catalog_.List(std::nullopt).empty()) {
    spdlog::warn("{:?} holds no .onnx or .gguf file yet; get one with `portent pull`", options.served.string());
  }
  return service;
}

Service::Service(const Options& options, Store store)
    : catalog_(options.catalog),
      gate_(options.state, options.catalog.project),
      monitor_(options.monitor),
      manager_(catalog_, std::move(store), {options.catalog.project, options.served, options.roots}),
      jobs_(catalog_, manager_, JobRoots(options)),
      folder_(catalog_, options.catalog.project, options.served),
      sessions_(catalog_, options.state, options.replica.empty() ? "" : options.replica + "_") {}

bool Service::LoadModels(const std::stop_token& stop) {
  folder_.Apply({}, stop);
  manager_.Resume(stop);
  if (!stop.stop_requested()) catalog_.MarkStarted();
  return IsReady();
}

void Service::Watch(const std::stop_token& stop) {
  const std::jthread runner([&] { jobs_.Run(stop); });
  bool readable = false;
  // A folder that is slow to list is looked at less often, so that looking never takes much of a core.
  constexpr int kRestPerLook = 50;
  for (Clock::duration rest = kLookInterval; Rest(rest, stop);) {
    const auto start = Clock::now();
    const Result<void> looked = folder_.Look();
    rest = std::clamp(kRestPerLook * (Clock::now() - start), kLookInterval, 10 * kLookInterval);
    if (std::exchange(readable, looked.has_value()) && !looked) {
      spdlog::warn("{}; its models go on serving", looked.error().message);
    }
    folder_.Apply(kQuiet, stop);
    sessions_.Expire();
    catalog_.ReleaseIdle();
  }
}

void Service::Offload(std::move_only_function<Result<Json>()> work, Document done) {
  if (++offloaded_ > limits().max_queued) {
    --offloaded_;
    return done(Fail(Code::kBusy, "too many calls on models, versions and jobs are waiting; try again shortly"));
  }
  blocking_.Post([this, work = std::move(work), done = std::move(done)] mutable {
    Result<Json> result = work();
    --offloaded_;
    done(std::move(result));
  });
}

void Service::Describe(const Visit& visit, Describer describe, Document done) {
  catalog_.Acquire(visit.name, ModelKind::kTensor, visit.start,
                   [this, describe, name = visit.name, done = std::move(done)](const Result<Pin>& pin) mutable {
                     done(pin.and_then([&](const Pin& pinned) -> Result<Json> {
                       const ModelStatus model = PORTENT_TRY(catalog_.Status(name));
                       std::vector<std::string> versions;
                       for (const VersionStatus& version : model.versions) {
                         if (model.Serves(version) && (name.version.empty() || version.name == name)) {
                           versions.push_back(version.name.version);
                         }
                       }
                       Answerer answerer = AnswererOf(*pinned);
                       answerer.all_versions = versions;
                       return describe(answerer);
                     }));
                   });
}

Result<void> Service::Inspect(const Visit& visit, Document done) {
  const ModelStatus model = PORTENT_TRY(catalog_.Status(visit.name));
  const VersionStatus* version = model.Find(visit.name.version);
  const ModelKind kind = version != nullptr && version->file ? version->file->kind : ModelKind::kTensor;
  catalog_.Acquire(visit.name, kind, visit.start, [done = std::move(done)](const Result<Pin>& pin) mutable {
    done(pin.transform([](const Pin& pinned) { return SignatureDocument(pinned->model); }));
  });
  return {};
}

Result<void> Service::LoadModel(const Visit& visit, bool has_overrides, Document done) {
  if (has_overrides) return Fail(Code::kInvalid, "a load takes no config or files; put the model in the served folder");
  if (visit.name.model.empty()) return Fail(Code::kInvalid, "name the model to load");
  Offload(
      [this, name = visit.name] {
        if (folder_.Look()) folder_.Apply({}, {}, name.model);
        return manager_.Load(name).transform(Nothing);
      },
      std::move(done));
  return {};
}

void Service::UnloadModel(const Visit& visit, Document done) {
  Offload([this, name = visit.name] { return manager_.SetUnloaded(name, true).transform(Nothing); }, std::move(done));
}

Result<std::string> Service::Metrics(const Visit& visit) const {
  std::vector<ModelStatus> models = catalog_.List(std::nullopt);
  std::erase_if(models, [&](const ModelStatus& model) { return visit.key && !visit.key->Covers(model.name.project); });
  return monitor_.Report(models);
}

Result<Json> Service::Statistics(const Visit& visit) const {
  const ModelName& name = visit.name;
  return ModelStatistics(
      name.model.empty() ? catalog_.List(name.project) : std::vector{PORTENT_TRY(catalog_.Status(name))}, name.version);
}

}  // namespace portent

// Which versions are in memory: loading them, the budget for language models, and letting go.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>
#include <ranges>

#include "catalog/catalog.h"
#include "catalog/trial_load.h"
#include "predict/onnx_engine.h"

namespace portent {
namespace {

bool IsSameModel(const ModelName& a, const ModelName& b) { return a.project == b.project && a.model == b.model; }

ModelKind KindOf(const LoadedVersion& loaded) {
  return std::holds_alternative<std::shared_ptr<Predictor>>(loaded.model) ? ModelKind::kTensor : ModelKind::kLanguage;
}

}  // namespace

Result<Pin> Catalog::TryAcquire(const ModelName& name, ModelKind kind, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  Version& version = *PORTENT_TRY(Resolve(name))->second;
  if ((version.pin ? KindOf(*version.pin) : (*version.file)->kind) != kind) {
    return Fail(Code::kInvalid, "{} is {}", Quoted(name.model),
                kind == ModelKind::kTensor ? "a language model, which gives only text; start a session on it"
                                           : "a tensor model; use :predict or :infer");
  }
  version.last_use = now;
  version.keep_as_default = now + limits().model_idle_timeout;
  if (!name.version.empty()) version.keep_by_name = version.keep_as_default;
  return version.pin;
}

void Catalog::AcquireLater(const ModelName& name, ModelKind kind, std::move_only_function<void(Result<Pin>)> done) {
  if (++waiting_ > limits().max_queued) {
    --waiting_;
    return done(Fail(Code::kBusy, "too many requests are waiting for models to load; try again shortly"));
  }
  first_use_[std::to_underlying(kind)].Post([this, name, kind, done = std::move(done)] mutable {
    Result<Pin> pin = AcquireNow(name, kind);
    --waiting_;
    done(std::move(pin));
  });
}

// Round again after a failure too, since the name may then lead to an older version.
Result<Pin> Catalog::AcquireNow(const ModelName& name, ModelKind kind) {
  while (true) {
    if (Pin pin = PORTENT_TRY(TryAcquire(name, kind, Clock::now()))) return pin;
    std::unique_lock lock(mutex_);
    const ModelName resolved = name.WithVersion(PORTENT_TRY(Resolve(name))->first);
    lock.unlock();
    const Result<void> loaded = Load(resolved, Need::kInMemory);
    if (!loaded && loaded.error().code == Code::kBusy) return std::unexpected(loaded.error());
  }
}

Result<void> Catalog::Load(const ModelName& name, Need need, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const Entry& entry = *PORTENT_TRY(FindEntry(name));  // Entries are never erased.
  const auto found = entry.versions.find(name.version);
  if (found == entry.versions.end()) return Fail(Code::kNotFound, "{} has been removed", name);
  const std::shared_ptr<Version> version = found->second;
  lock.unlock();

  const std::lock_guard one_at_a_time(version->loading);
  lock.lock();
  if (!version->file) return Fail(Code::kBusy, "{} is still being created; try again shortly", name);
  if (!*version->file) return std::unexpected(*version->failure);
  const ModelFile file = **version->file;
  const auto is_in_memory = [](const auto& other) { return other.second->pin != nullptr; };
  if (file.kind == ModelKind::kTensor || std::ranges::any_of(entry.versions, is_in_memory)) need = Need::kInMemory;
  lock.unlock();

  Result<Pin> pin = Bring(name, file, *version, need, stop);
  if (!pin && (pin.error().code == Code::kBusy || pin.error().code == Code::kCancelled))
    return std::unexpected(pin.error());

  lock.lock();
  if (!pin) {
    spdlog::error("{} failed to load: {:?}", name, pin.error().message);
    const Code code = ToLoadModelResult(pin.error()) ? pin.error().code : Code::kUnavailable;
    version->failure = Fail(code, "{} failed to load: {}", name, pin.error().message).error();
    version->ready = version->pin != nullptr;
    return Fail(code, "{}", pin.error().message);
  }
  version->ready = true;
  version->failure.reset();
  version->pin = entry.choices.unloaded ? nullptr : *std::move(pin);
  version->keep_as_default = Clock::now() + limits().model_idle_timeout;
  // A caller who deploys a version is about to try it. Any other needs only to reach the request that it was loaded
  // for.
  const auto wanted_until =
      version->source == Source::kApi ? version->keep_as_default : Clock::now() + std::chrono::seconds(1);
  if (started_) version->keep_by_name = std::max(version->keep_by_name, wanted_until);
  return {};
}

LoadOptions Catalog::OptionsFor(const ModelName& name, Source source) const {
  LoadOptions options = options_.load;
  options.confined = source == Source::kApi;
  options.own_project = name.project != options_.project;
  return options;
}

// Null if it was only checked.
Result<Pin> Catalog::Bring(const ModelName& name, const ModelFile& file, Version& version, Need need,
                           const std::stop_token& stop) {
  const Stamp stamp(file);
  if (const std::lock_guard lock(mutex_); version.pin && stamp == version.pinned) return version.pin;
  const auto unsettled = [&] {
    return Fail(Code::kBusy, "the files of {} are being written; try again shortly", name);
  };
  // Our own copies are whole, although a child that is just starting may have one open.
  if (version.source == Source::kFolder && stamp.IsBeingWritten()) return unsettled();

  const auto load = [&] -> Result<Pin> {
    LoadOptions options = OptionsFor(name, version.source);
    options.metrics = version.metrics;
    options.try_first = [&](const ModelFile& untried) {
      return options_.program.empty() ? Result<void>() : TryInChildProcess(options_.program, untried, limits(), stop);
    };
    // The runtime gets ready while the child tries the file. If it can't, the load says why.
    std::future<void> started;
    if (file.kind == ModelKind::kTensor) started = std::async(std::launch::async, StartOnnxRuntime);
    if (stamp != version.tried) PORTENT_TRY(options.try_first(file));
    version.tried = stamp;
    if (need == Need::kChecked) {
      spdlog::info("{} is checked, and will load when it is first used", name);
      return nullptr;
    }

    if (file.kind == ModelKind::kTensor) return loader_.Load(name, file, options);

    const std::lock_guard lock(residents_mutex_);
    PORTENT_TRY(MakeRoom(name, stamp.bytes()));
    Pin pin = PORTENT_TRY(loader_.Load(name, file, options));
    residents_.push_back({name, stamp.bytes(), pin});
    return pin;
  };
  Result<Pin> pin = load();
  if (!stamp.IsCurrent()) return unsettled();
  if (pin) version.pinned = stamp;
  return pin;
}

// A model's own versions are never what keeps it out: the old one has to serve until the new one is ready.
Result<void> Catalog::MakeRoom(const ModelName& name, size_t bytes) {
  const size_t budget = limits().language_model_bytes;
  while (true) {
    std::erase_if(residents_, [](const Resident& resident) { return resident.pin.expired(); });
    loader_.AwaitFreed();
    size_t others = 0;
    Version* idlest = nullptr;
    const std::lock_guard lock(mutex_);
    for (const Resident& resident : residents_) {
      if (IsSameModel(resident.name, name)) continue;
      others += resident.bytes;
      const Versions& versions = projects_[resident.name.project][resident.name.model].versions;
      const auto found = versions.find(resident.name.version);
      if (found == versions.end() || found->second->pin.use_count() != 1 || found->second->failure) continue;
      if (idlest == nullptr || found->second->keep_as_default < idlest->keep_as_default) idlest = found->second.get();
    }
    if (others == 0 || others + bytes <= budget) return {};
    if (idlest == nullptr) {
      return Fail(Code::kBusy,
                  "{} needs {} MiB, but language models that are in use hold {} of the {} allowed; delete their "
                  "sessions, or raise --model-memory-mb",
                  name, bytes / kMiB, others / kMiB, budget / kMiB);
    }
    idlest->pin = nullptr;
  }
}

void Catalog::ReleaseIdle(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : projects_ | std::views::values | std::views::join | std::views::values) {
    const auto chosen = DefaultOf(entry);
    for (const auto& version : entry.versions | std::views::values) {
      if (!version->pin) continue;
      const bool is_default = chosen != entry.versions.end() && chosen->second == version;
      if (version->pin.use_count() > 1) {
        version->keep_as_default = now + limits().model_idle_timeout;
      } else if (now >= (is_default ? version->keep_as_default : version->keep_by_name)) {
        // One whose files have since been spoiled could not be loaded again.
        const bool stays = version->failure || (is_default && KindOf(*version->pin) == ModelKind::kTensor);
        if (!stays) version->pin = nullptr;
      }
    }
  }
}

}  // namespace portent

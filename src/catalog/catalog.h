#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "catalog/loader.h"
#include "catalog/stamp.h"

namespace portent {

// Who put a version in the catalog. If both give one name, the API's counts.
enum class Source { kFolder, kApi };

struct VersionStatus {
  enum class State {
    kLoading,
    kReady,  // In memory, or known to load when it is asked for.
    kFailed,
  };

  ModelName name;
  Source source;
  State state;
  std::string error;  // Why it failed. If it is ready, why its newer files did not replace it.
  std::optional<ModelFile> file;
  bool is_default;
  bool in_memory;
  std::optional<std::time_t> last_use;
  std::shared_ptr<ModelMetrics> metrics;

  [[nodiscard]] bool Is(ModelKind kind) const { return file && file->kind == kind; }
};

struct ModelStatus {
  ModelName name;
  bool unloaded;
  std::vector<VersionStatus> versions;  // Lowest first.

  [[nodiscard]] bool Serves(const VersionStatus& version) const {
    return !unloaded && version.state == VersionStatus::State::kReady;
  }
  // An empty name stands for the default.
  [[nodiscard]] const VersionStatus* Find(std::string_view version) const;
};

// What callers have decided about a model.
struct ModelChoices {
  bool declared = false;        // It exists even with no versions.
  std::string default_version;  // If empty, the folder's highest that is ready.
  bool unloaded = false;
};

// Every version that is served, which of them each name leads to, and which are in memory. Any thread may use it.
class Catalog {
 public:
  struct Options {
    LoadOptions load;
    std::string project;            // The served folder's.
    std::filesystem::path program;  // Portent itself. If given, new files are first tried in a child process.
    bool metrics = true;
  };

  explicit Catalog(Options options) : options_(std::move(options)) {}

  // Until then, a request waits for a higher version that is still loading, rather than get a lower one.
  void MarkStarted() { started_ = true; }
  [[nodiscard]] bool started() const { return started_; }

  [[nodiscard]] const Limits& limits() const { return options_.load.limits; }
  [[nodiscard]] const std::filesystem::path& program() const { return options_.program; }
  [[nodiscard]] LoadOptions OptionsFor(const ModelName& name, Source source) const;

  // Pins the version that `name` leads to, loading it if need be. `done(Result<Pin>)` runs once: before this returns,
  // or later on another thread.
  template <class Done>
  void Acquire(const ModelName& name, ModelKind kind, Clock::time_point now, Done done) {
    Result<Pin> pin = TryAcquire(name, kind, now);
    pin && !*pin ? AcquireLater(name, kind, std::move(done)) : done(std::move(pin));
  }

  // Fails if there is no such model, or no such version of it.
  [[nodiscard]] Result<ModelStatus> Status(const ModelName& name) const;
  // The served project's model of this name, or else its only one.
  [[nodiscard]] Result<std::string> SoleModel(std::string_view preferred) const;
  [[nodiscard]] bool Has(const ModelName& version) const;
  [[nodiscard]] std::vector<ModelStatus> List(std::optional<std::string_view> project) const;

  // Says where a version's files are, or why it has none. Whatever is in memory under that name goes on serving.
  void Announce(const ModelName& name, Source source, std::optional<Result<ModelFile>> file);
  void Remove(const ModelName& name, Source source);
  void Choose(const ModelName& model, ModelChoices choices);

  enum class Need {
    kChecked,  // A language model may stay on the disk, unless a version of it is in use.
    kInMemory,
  };
  // Makes the version serve from its files as they are now, and blocks until it does. After a failure, what served
  // before still does. kBusy and kCancelled mean that nothing is wrong with it, and a later try may work.
  Result<void> Load(const ModelName& name, Need need, const std::stop_token& stop = {});

  // Frees the versions that nobody is using and that need not stay in memory.
  void ReleaseIdle(Clock::time_point now = Clock::now());

 private:
  struct Version {
    Source source;
    std::shared_ptr<ModelMetrics> metrics;
    std::optional<Result<ModelFile>> file;  // Empty while it is being copied in.
    bool ready = false;
    std::optional<Error> failure;
    Pin pin;
    std::optional<Clock::time_point> last_use;
    Clock::time_point keep_as_default;  // Until when it stays in memory if it is the default,
    Clock::time_point keep_by_name;     // and if it isn't.

    std::mutex loading;  // For what follows.
    Stamp tried;         // The files that last came through a trial load.
    Stamp pinned;
  };
  using Versions = std::map<std::string, std::shared_ptr<Version>, VersionOrder>;
  struct Entry {
    ModelChoices choices;
    Versions versions;

    [[nodiscard]] bool exists() const { return choices.declared || !versions.empty(); }
  };
  // A language model in memory, for as long as anything pins it.
  struct Resident {
    ModelName name;
    size_t bytes;
    std::weak_ptr<const LoadedVersion> pin;
  };

  // These need `mutex_` held.
  [[nodiscard]] Result<const Entry*> FindEntry(const ModelName& name) const;
  [[nodiscard]] Versions::const_iterator DefaultOf(const Entry& entry) const;
  [[nodiscard]] Result<Versions::const_iterator> Resolve(const ModelName& name) const;
  [[nodiscard]] ModelStatus StatusOf(const ModelName& model, const Entry& entry) const;

  // Null if the version is not in memory.
  Result<Pin> TryAcquire(const ModelName& name, ModelKind kind, Clock::time_point now);
  void AcquireLater(const ModelName& name, ModelKind kind, std::move_only_function<void(Result<Pin>)> done);
  Result<Pin> AcquireNow(const ModelName& name, ModelKind kind);
  Result<Pin> Bring(const ModelName& name, const ModelFile& file, Version& version, Need need,
                    const std::stop_token& stop);
  Result<void> MakeRoom(const ModelName& name, size_t bytes);

  const Options options_;
  Loader loader_;
  std::atomic<bool> started_ = false;

  mutable std::mutex mutex_;
  std::map<std::string, std::map<std::string, Entry, std::less<>>, std::less<>> projects_;

  std::mutex residents_mutex_;  // Held all through the loading of a language model. Taken before `mutex_`.
  std::vector<Resident> residents_;

  std::atomic<size_t> waiting_ = 0;
  Workers first_use_[2] = {Workers(1), Workers(1)};  // For each kind, so that a tensor model never waits for a GGUF.
};

}  // namespace portent

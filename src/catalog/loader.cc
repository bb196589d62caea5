#include "catalog/loader.h"

#include <fmt/ranges.h>
#include <malloc.h>
#include <spdlog/spdlog.h>

#include <future>

namespace portent {

Result<Pin> Loader::Load(const ModelName& name, const ModelFile& file, const LoadOptions& options) {
  const auto start = Clock::now();
  Result<Model> model = LoadModel(file, options);
  malloc_trim(0);  // Loading frees tens of megabytes of metadata, which malloc would keep.
  if (!model) return std::unexpected(model.error());
  const std::chrono::duration<double, std::milli> took = Clock::now() - start;
  spdlog::info("{} loaded in {:.0f} ms; {}", name, took.count(), fmt::join(Describe(*model), "; "));

  return Pin(new LoadedVersion{name, options.metrics, *std::move(model)}, [this](const LoadedVersion* unpinned) {
    freer_.Post([owned = std::unique_ptr<const LoadedVersion>(unpinned)] mutable {
      const ModelName freed = owned->name;
      owned.reset();
      malloc_trim(0);
      spdlog::info("{} unloaded", freed);
    });
  });
}

void Loader::AwaitFreed() {
  std::promise<void> reached;
  const std::future<void> done = reached.get_future();
  freer_.Post([reached = std::move(reached)] mutable { reached.set_value(); });
  done.wait();
}

}  // namespace portent

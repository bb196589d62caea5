#pragma once

#include "base/metrics.h"
#include "catalog/model.h"
#include "catalog/names.h"

namespace portent {

// A version in memory.
struct LoadedVersion {
  ModelName name;
  std::shared_ptr<ModelMetrics> metrics;  // Null if metrics are off.
  Model model;

  // For whichever kind it is.
  [[nodiscard]] Predictor& predictor() const { return *std::get<std::shared_ptr<Predictor>>(model); }
  [[nodiscard]] LanguageModel& language() const { return *std::get<std::shared_ptr<LanguageModel>>(model); }
};

// Keeps a version in memory, whatever becomes of it in the catalog. Any thread may let go of one, even the model's own.
using Pin = std::shared_ptr<const LoadedVersion>;

// Brings versions into memory, and gives that memory back to the system. It must outlive every pin.
class Loader {
 public:
  // Loads and warms the model, on the caller's thread.
  Result<Pin> Load(const ModelName& name, const ModelFile& file, const LoadOptions& options);

  // Waits until the versions that nothing pins are gone.
  void AwaitFreed();

 private:
  Workers freer_{1};  // Freeing joins the model's threads, so it can't happen on one of them.
};

}  // namespace portent

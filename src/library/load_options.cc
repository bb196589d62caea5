#include "library/load_options.h"

#include "base/cpu_budget.h"
#include "base/folders.h"

namespace portent {

Result<LoadOptions> ToLoadOptions(const ModelOptions& given) {
  LoadOptions options{.threads = given.threads ? *given.threads : FindCpuBudget().threads,
                      .device = given.device,
                      .models = ModelsFolder(DefaultStateFolder()),
                      .safety_model = given.safety_model};
  if (options.threads == 0) return Fail(Code::kInvalid, "threads must be at least 1");
  if (given.kv_cache_bytes) options.limits.kv_cache_bytes = *given.kv_cache_bytes;
  return options;
}

}  // namespace portent

#include "cli/commands.h"
#include "cli/flags.h"

namespace portent {

Command DefineInspect(CLI::App& app) {
  auto flags = std::make_shared<ModelFlags>();
  flags->AddTo(app);
  const CLI::Option* trial = app.add_flag("--trial")->group("");  // For TryInChildProcess.
  return [flags, trial]() -> Result<void> {
    LoadOptions options = flags->ToLoadOptions();
    options.trial = !trial->empty();
    const ModelFile file = PORTENT_TRY(FindOneModel(flags->model, options.models));
    const Model model = PORTENT_TRY(LoadModel(file, options));
    for (const std::string& line : Describe(model)) fmt::println("{}", line);
    return {};
  };
}

}  // namespace portent

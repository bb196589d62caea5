#include <CLI/CLI.hpp>

#include "base/cpu_budget.h"
#include "base/folders.h"
#include "catalog/model.h"
#include "cli/commands.h"

namespace portent {

Command DefineInspect(CLI::App& app) {
  auto name = std::make_shared<std::string>();
  app.add_option("model", *name, "A model's file or folder, or the name it was pulled under")
      ->type_name("MODEL")
      ->required();
  return [name]() -> Result<void> {
    const ModelFile file = PORTENT_TRY(FindOneModel(*name, ModelsFolder(DefaultStateFolder())));
    const Model model = PORTENT_TRY(LoadModel(file, {.threads = FindCpuBudget().threads}));
    for (const std::string& line : Describe(model)) fmt::println("{}", line);
    return {};
  };
}

}  // namespace portent

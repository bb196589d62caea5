#include "catalog/hub/pull.h"

#include "base/json_file.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/progress_bar.h"

namespace portent {
namespace {

// Shows a pull on stderr: a line for each step, and on a terminal a bar under the long ones.
class ProgressDisplay {
 public:
  void Note(std::string_view text) {
    bar_.End();
    fmt::println(stderr, "{}", text);
  }

  void Advance(std::string_view step, uint64_t done, uint64_t total) {
    if (step != step_) {
      step_ = step;
      Note(fmt::format("{} ({})", step, Amount(total)));
    }
    if (total >= kMegabyte)
      bar_.Show(static_cast<double>(done) / static_cast<double>(total), fmt::format("{:>9}", Amount(done)));
  }

 private:
  static constexpr uint64_t kMegabyte = 1'000'000;

  static std::string Amount(uint64_t bytes) {
    if (bytes < kMegabyte) return fmt::format("{} bytes", bytes);
    return fmt::format("{:.1f} MB", static_cast<double>(bytes) / kMegabyte);
  }

  std::string step_;
  ProgressBar bar_;
};

Result<std::filesystem::path> PullWithDisplay(const PullRequest& request) {
  const HubSettings settings = PORTENT_TRY(HubSettings::FromEnvironment());
  ProgressDisplay display;
  return Pull(request, settings,
              {.note = std::bind_front(&ProgressDisplay::Note, &display),
               .advance = std::bind_front(&ProgressDisplay::Advance, &display)});
}

}  // namespace

Command DefinePull(CLI::App& app) {
  auto request = std::make_shared<PullRequest>();
  auto state = std::make_shared<std::filesystem::path>(DefaultStateFolder());
  app.add_option("repository", request->repository, "The model on Hugging Face")->type_name("ORG/REPO")->required();
  app.add_option("--as", request->name, "The name to serve it under; the repository's by default")->type_name("NAME");
  app.add_option("--into", request->into, "The folder of models; by default, the one in the state folder")
      ->type_name("DIR");
  AddStateFlag(app, *state);
  app.add_option("--file", request->file, "Which of the repository's models to take")->type_name("F");
  app.add_option("--quantize", request->quantize, "Which type of GGUF to take, or to convert to, such as q4_k_m")
      ->type_name("TYPE");
  const CLI::Option* json = app.add_flag("--json", "Print the name and folder as JSON");
  AddExamples(app,
              {"pull Xenova/all-MiniLM-L6-v2 --as minilm", "pull HuggingFaceTB/SmolLM2-135M-Instruct --quantize q4_0"},
              "Reads HF_TOKEN and HF_ENDPOINT. Prints the model's folder.");
  return [request, state, json]() -> Result<void> {
    if (request->into.empty()) request->into = ModelsFolder(*state);
    const std::filesystem::path folder = PORTENT_TRY(PullWithDisplay(*request));
    fmt::println("{}", json->empty() ? folder.string() : Dump({{"name", folder.filename()}, {"folder", folder}}));
    return {};
  };
}

}  // namespace portent

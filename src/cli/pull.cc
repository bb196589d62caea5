#include "catalog/hub/pull.h"

#include <CLI/CLI.hpp>

#include "base/folders.h"
#include "cli/commands.h"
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
  request->into = ModelsFolder(DefaultStateFolder());
  app.add_option("repository", request->repository, "The model on Hugging Face")->type_name("ORG/REPO")->required();
  app.add_option("--as", request->name, "The name to serve it under; the repository's by default")->type_name("NAME");
  app.add_option("--into", request->into, "The folder of models")->type_name("DIR")->capture_default_str();
  app.add_option("--file", request->file, "Which of the repository's models to take")->type_name("F");
  app.add_option("--quantize", request->quantize, "Which type of GGUF to take, or to convert to, such as q4_k_m")
      ->type_name("TYPE");
  app.footer("Reads HF_TOKEN and HF_ENDPOINT. Prints the model's folder.");
  return [request]() -> Result<void> {
    fmt::println("{}", PORTENT_TRY(PullWithDisplay(*request)).string());
    return {};
  };
}

}  // namespace portent

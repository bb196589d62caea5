#include <CLI/CLI.hpp>
#include <map>

#include "base/files.h"
#include "base/log.h"
#include "base/spelling.h"
#include "base/text.h"
#include "batch/child_job.h"
#include "cli/commands.h"
#include "cli/flags.h"

namespace portent {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

// CLI11 would only say that a command is missing.
std::string Complaint(const CLI::App* app, const CLI::Error& error) {
  std::string path = app->get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    path += " " + app->get_name();
  }
  std::vector<std::string> commands;
  for (const CLI::App* command : app->get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); })) {
    commands.push_back(command->get_name());
  }
  const std::vector<std::string> unknown = app->remaining();
  if (unknown.empty() && !commands.empty()) return app->help();

  std::string complaint = error.what();
  if (!unknown.empty() && unknown[0].starts_with('-')) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : app->get_options()) flags.push_back(option->get_name());
    const std::string flag = unknown[0].substr(0, unknown[0].find('='));
    complaint = fmt::format("there is no flag {}{}", Quoted(flag), DidYouMean(flag, flags));
  } else if (!commands.empty()) {
    complaint = fmt::format("there is no command {}{}", Quoted(unknown[0]), DidYouMean(unknown[0], commands));
  }
  return fmt::format("error: {}\nSee `{} --help`.\n", complaint, path);
}

Result<int> RunAndFlush(const Command& command) try {
  const int status = PORTENT_TRY(command());
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) return SystemFault("write to", "standard output");
  return status;
} catch (const std::system_error& error) {  // As fmt reports a failed write.
  return Fail(Code::kInternal, "{}", error.what());
}

int Main(int argc, char** argv) {
  setenv("GGML_NO_BACKTRACE", "1", /*replace=*/0);  // Or ggml would start a debugger on any abort.
  SetUpLog(LogFormat::kText);

  CLI::App app("Serves ONNX models as predictions and GGUF language models as streaming sessions.", "portent");
  app.set_version_flag("--version", "portent " PORTENT_VERSION);
  app.require_subcommand(1);
  app.failure_message(Complaint);
  app.get_formatter()->enable_footer_formatting(false);

  std::map<const CLI::App*, Command> commands;
  const auto add = [&](const char* name, const char* summary, auto define) {
    CLI::App* subcommand = app.add_subcommand(name, summary);
    commands[subcommand] = define(*subcommand);
  };
  add("serve", "Serve a folder of models, or one model file", DefineServe);
  add("pull", "Fetch a model from Hugging Face", DefinePull);
  add("predict", "Run an ONNX model on images, CSV rows, texts or JSON instances", DefinePredict);
  add("batch", "Run a model over many files, with results that survive a crash", DefineBatch);
  add(kChildJobCommand, "", DefineChildJob);
  add("chat", "Talk to a language model in the terminal", DefineChat);
  add("bench", "Time a language model, and give this machine's performance class", DefineBench);
  add("inspect", "Show what a model takes and returns, and a request for it", DefineInspect);
  add("keys", "Add, list and revoke API keys", DefineKeys);
  AddExamples(app, {"pull HuggingFaceTB/SmolLM2-135M-Instruct --as smollm", "chat smollm", "serve"},
              "Exit status: 0 done, 1 failed, 2 wrong usage, 3 a batch in which some records failed.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  const Result<int> result = RunAndFlush(commands.at(app.get_subcommands().front()));
  if (!result) fmt::println(stderr, "error: {}", result.error().message);
  return result.value_or(kFailed);
}

}  // namespace
}  // namespace portent

int main(int argc, char** argv) { return portent::Main(argc, argv); }

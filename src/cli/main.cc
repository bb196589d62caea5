#include <CLI/CLI.hpp>
#include <map>

#include "base/log.h"
#include "batch/child_job.h"
#include "cli/commands.h"

int main(int argc, char** argv) {
  setenv("GGML_NO_BACKTRACE", "1", /*replace=*/0);  // Or ggml would start a debugger on any abort.
  portent::SetUpLog(portent::LogFormat::kText);

  CLI::App app("Serves ONNX models as predictions and GGUF language models as streaming sessions.", "portent");
  app.set_version_flag("--version", "portent " PORTENT_VERSION);
  app.require_subcommand(1);

  std::map<const CLI::App*, portent::Command> commands;
  const auto add = [&](const char* name, const char* summary, auto define) {
    CLI::App* subcommand = app.add_subcommand(name, summary);
    commands[subcommand] = define(*subcommand);
  };
  add("serve", "Serve a folder of models, or one model file", portent::DefineServe);
  add("pull", "Fetch a model from Hugging Face", portent::DefinePull);
  add("predict", "Run an ONNX model on images, CSV rows, texts or JSON instances", portent::DefinePredict);
  add("batch", "Run a model over many files, with results that survive a crash", portent::DefineBatch);
  add(portent::kChildJobCommand, "", portent::DefineChildJob);
  add("chat", "Talk to a language model in the terminal", portent::DefineChat);
  add("bench", "Time a language model, and give this machine's performance class", portent::DefineBench);
  add("inspect", "Show what a model takes and returns, and a request for it", portent::DefineInspect);
  add("keys", "Add, list and revoke API keys", portent::DefineKeys);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const portent::Result<int> result = commands.at(app.get_subcommands().front())();
  if (!result) fmt::println(stderr, "error: {}", result.error().message);
  return result.value_or(1);
}

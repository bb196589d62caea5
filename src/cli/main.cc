#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <map>

#include "cli/commands.h"

int main(int argc, char** argv) {
  setenv("GGML_NO_BACKTRACE", "1", /*replace=*/0);  // Or ggml would start a debugger on any abort.
  spdlog::set_default_logger(spdlog::stderr_color_mt("portent"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::cfg::load_env_levels("PORTENT_LOG");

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
  add("chat", "Talk to a language model in the terminal", portent::DefineChat);
  add("bench", "Time a language model, and give this machine's performance class", portent::DefineBench);
  add("inspect", "Show what a model takes and returns, or which decoder runs it", portent::DefineInspect);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const portent::Result<void> result = commands.at(app.get_subcommands().front())();
  if (!result) fmt::println(stderr, "error: {}", result.error().message);
  return result ? 0 : 1;
}

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <thread>

#include "base/cpu_budget.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "server/http_server.h"
#include "server/router.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

struct ServeFlags : EngineFlags {
  fs::path path;
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  std::optional<uint16_t> grpc_port;

  std::string project = "default";
  fs::path safety_model;
  std::vector<std::string> allowed_hosts;
  Limits limits;
};

// The usual soft limit of 1,024 descriptors is below the limit on connections.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<std::vector<FoundVersion>> FindServedModels(const ServeFlags& flags) {
  const fs::path path = flags.path.empty() ? ModelsFolder(flags.state) : flags.path;
  std::error_code unreadable;
  std::vector<FoundVersion> found;
  if (!flags.path.empty() || fs::exists(path, unreadable)) found = PORTENT_TRY(FindModels(path));
  if (found.empty()) spdlog::warn("{:?} holds no .onnx or .gguf file; get one with `portent pull`", path.string());
  return found;
}

Result<void> Serve(const ServeFlags& flags) {
  RaiseDescriptorLimit();
  // First, so that it outlives the threads that post to it.
  const auto server = PORTENT_TRY(HttpServer::Listen(flags.host, flags.port, flags.limits));
  const CpuBudget budget = flags.threads ? CpuBudget{*flags.threads, "--threads"} : FindCpuBudget();
  Catalog catalog(PORTENT_TRY(FindServedModels(flags)));
  Service service(catalog, {flags.project, flags.limits, flags.state});
  Router router(service, {server->IsLoopback(), flags.allowed_hosts});

  spdlog::info("computing on {} thread{}, from {}", budget.threads, budget.threads == 1 ? "" : "s", budget.reason);
  if (flags.grpc_port) spdlog::warn("--grpc-port has no effect: this version serves only HTTP");
  if (!server->IsLoopback()) spdlog::warn("anyone who can reach this address can use the models: there are no keys");
  spdlog::info("listening on {}", server->Url());

  LoadOptions options = flags.ToLoadOptions();
  if (std::error_code unreadable; fs::is_directory(flags.path, unreadable)) options.models = flags.path;
  options.limits = flags.limits;
  options.safety_model = flags.safety_model;
  options.post_nearby = std::bind_front(&HttpServer::Post, server.get());
  const std::jthread loader([&](const std::stop_token& stop) {
    catalog.LoadAll(options, "/proc/self/exe", stop);
    if (catalog.loaded()) spdlog::info("ready");
  });
  server->Run(router);
  return {};
}

size_t Count(size_t count) { return count; }
size_t Count(std::chrono::milliseconds time) { return time.count(); }

void AddLimitFlags(CLI::App& app, Limits& limits) {
  const auto add = [&]<class T>(const std::string& name, T& limit, T unit, const char* description) {
    const auto set = [&limit, unit](double units) {
      limit = T(std::lround(std::ceil(units * static_cast<double>(Count(unit)))));
    };
    WithVariable(app.add_option_function<double>(name, set, description))
        ->check(CLI::Range(0.001, 1e9).description(""))
        ->type_name("N")
        ->default_str(std::to_string(Count(limit) / Count(unit)))
        ->group("Limits");
  };
  constexpr std::chrono::milliseconds kSecond = std::chrono::seconds(1);
  add("--max-body-mb", limits.max_body_bytes, kMiB, "The largest request body");
  add("--max-buffered-mb", limits.max_buffered_bytes, kMiB, "All the bodies in flight");
  add("--max-connections", limits.max_connections, size_t{1}, "Open connections");
  add("--max-instances", limits.max_instances, size_t{1}, "Instances in one request");
  add("--max-queued", limits.max_queued, size_t{1}, "Requests waiting for one model");
  add("--max-sessions", limits.max_sessions, size_t{1}, "Sessions");
  add("--kv-cache-mb", limits.kv_cache_bytes, kMiB, "The KV cache of one language model");
  add("--io-timeout", limits.io_timeout, kSecond, "Seconds that a client may stall");
  add("--predict-timeout", limits.predict_timeout, kSecond, "Seconds for a prediction");
  add("--text-timeout", limits.text_timeout, kSecond, "Seconds for a call on a session");
  add("--session-timeout", limits.session_idle_timeout, kSecond, "Seconds that a session may go unused");
}

}  // namespace

Command DefineServe(CLI::App& app) {
  auto flags = std::make_shared<ServeFlags>();
  const auto add = [&](const char* name, auto& value, const char* type, const char* description) {
    return WithVariable(app.add_option(name, value, description))->type_name(type)->capture_default_str();
  };
  add("path", flags->path, "PATH", "A folder of models, or one model file; the one that `pull` fills by default");
  add("--host", flags->host, "H", "The address to listen on");
  add("--port", flags->port, "N", "The HTTP port; 0 takes a free one");
  add("--grpc-port", flags->grpc_port, "N", "Reserved for gRPC, which is not served");
  flags->AddTo(app);
  add("--project", flags->project, "P", "The Cloud ML project that the models belong to");
  add("--safety-model", flags->safety_model, "MODEL", "The ONNX text classifier behind safety scores");
  add("--allow-host", flags->allowed_hosts, "NAME", "A name to trust in Host and Origin, as localhost is")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  AddLimitFlags(app, flags->limits);
  return [flags] { return Serve(*flags); };
}

}  // namespace portent

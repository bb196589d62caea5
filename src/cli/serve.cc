#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <csignal>
#include <thread>

#include "base/cpu_budget.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "catalog/hub/names.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/vertex.h"
#include "server/http_server.h"
#include "server/router.h"
#include "server/rpc/grpc_server.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr uint16_t kHttpPort = 8080;
constexpr uint16_t kGrpcPort = 8081;

Limits LimitsFor(size_t memory) {
  return {.max_buffered_bytes = std::min(Limits{}.max_buffered_bytes, memory / 4),
          .max_run_bytes = memory / 2,
          .language_model_bytes = memory / 2};
}

struct ServeFlags : EngineFlags {
  fs::path path;
  std::optional<std::string> host;
  std::optional<uint16_t> port;
  std::optional<uint16_t> grpc_port;

  std::string project = "default";
  std::string replica;
  fs::path safety_model;
  std::vector<fs::path> roots;
  std::vector<std::string> allowed_hosts;
  bool no_auth = false;
  fs::path tls_certificate;
  fs::path tls_key;

  std::string log_format = "text";
  bool access_log = false;
  bool no_metrics = false;
  Limits limits = LimitsFor(FindMemorySize());
};

// The usual soft limit of 1,024 descriptors is below the limit on connections.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// With no keys, only this machine may call, unless the user says otherwise.
Result<std::unique_ptr<HttpServer>> Listen(const ServeFlags& flags, const VertexSettings& vertex,
                                           const TlsContext* tls) {
  const bool has_keys = !PORTENT_TRY(ListKeys(flags.state)).empty();
  const bool may_be_public = has_keys || flags.no_auth;
  const std::string host = flags.host.value_or(vertex.port && may_be_public ? "0.0.0.0" : "127.0.0.1");
  auto server =
      PORTENT_TRY(HttpServer::Listen(host, flags.port.value_or(vertex.port.value_or(kHttpPort)), flags.limits, tls));
  if (server->IsLoopback()) {
    if (vertex.port && !flags.host) spdlog::warn("Vertex AI can't reach this address; add --no-auth to listen on all");
  } else if (!may_be_public) {
    return Fail(Code::kNotNow,
                "anyone who can reach {} could use and change the models; make a key with `portent keys add`, or give "
                "--no-auth",
                Quoted(host));
  } else if (!has_keys) {
    spdlog::warn("anyone who can reach this address can use and change the models: there are no keys");
  } else if (tls == nullptr) {
    spdlog::warn("keys will cross the network unencrypted; see --tls-cert");
  }
  if (has_keys) {
    spdlog::info("keys are required{}", flags.no_auth ? ": --no-auth applies only while there are none" : "");
  }
  return server;
}

Result<Service::Options> ServiceOptions(const ServeFlags& flags, const VertexSettings& vertex, HttpServer& server) {
  fs::path served = flags.path;
  if (served.empty()) served = vertex.storage.empty() ? ModelsFolder(flags.state) : PORTENT_TRY(vertex.Folder());
  LoadOptions load = flags.ToLoadOptions();
  if (std::error_code unreadable; fs::is_directory(served, unreadable)) load.models = served;
  load.limits = flags.limits;
  load.safety_model = flags.safety_model;
  load.post_nearby = std::bind_front(&HttpServer::Post, &server);
  return Service::Options{served,
                          flags.state,
                          flags.roots,
                          {load, flags.project, "/proc/self/exe", !flags.no_metrics},
                          {!flags.no_metrics, flags.access_log},
                          flags.replica};
}

// Someone who didn't ask for gRPC isn't stopped by its usual port being taken.
Result<std::unique_ptr<GrpcServer>> StartGrpc(const ServeFlags& flags, Service& service, const HttpServer& http,
                                              const TlsContext* tls) {
  const auto start = [&](uint16_t port) { return GrpcServer::Start(service, http.Address(), port, tls); };
  if (flags.grpc_port || flags.port == 0) return start(flags.grpc_port.value_or(0));
  return start(kGrpcPort).or_else([&](const Error& /*taken*/) {
    spdlog::warn("port {} is taken, so gRPC is on another; choose one with --grpc-port", kGrpcPort);
    return start(0);
  });
}

Result<void> Serve(const ServeFlags& flags) {
  if (flags.log_format == "json") SetUpLog(LogFormat::kJson);
  RaiseDescriptorLimit();
  SetMemoryBudget(flags.limits.max_buffered_bytes);
  std::signal(SIGPIPE, SIG_IGN);  // OpenSSL writes to sockets without MSG_NOSIGNAL.
  const VertexSettings vertex = PORTENT_TRY(VertexSettings::FromEnvironment());
  std::optional<TlsContext> certificate;
  if (!flags.tls_certificate.empty()) certificate = PORTENT_TRY(TlsContext::Load(flags.tls_certificate, flags.tls_key));
  const TlsContext* tls = certificate ? &*certificate : nullptr;

  // First, so that it outlives the threads that post to it.
  const auto http = PORTENT_TRY(Listen(flags, vertex, tls));
  const auto service = PORTENT_TRY(ServiceOptions(flags, vertex, *http).and_then(Service::Open));
  Router router(*service, {http->IsLoopback(), flags.allowed_hosts}, vertex.routes);
  const auto grpc = PORTENT_TRY(StartGrpc(flags, *service, *http, tls));

  const CpuBudget budget = flags.threads ? CpuBudget{*flags.threads, "--threads"} : FindCpuBudget();
  spdlog::info("computing on {} thread{}, from {}", budget.threads, budget.threads == 1 ? "" : "s", budget.reason);
  spdlog::info("gRPC is at {}:{}", http->Address(), grpc->port());
  spdlog::info("listening on {}", http->Url());

  const std::jthread keeper([&](const std::stop_token& stop) {
    if (!service->LoadModels(stop)) return;
    grpc->MarkReady();
    spdlog::info("ready");
    service->Watch(stop);
  });
  if (http->Run(router, std::bind_front(&GrpcServer::Drain, grpc.get()))) return {};
  spdlog::warn("leaving without a run that would not stop");
  std::quick_exit(0);
}

size_t Count(size_t count) { return count; }
size_t Count(std::chrono::milliseconds time) { return time.count(); }

void AddLimitFlags(CLI::App& app, Limits& limits) {
  const auto add = [&]<class T>(const std::string& name, T& limit, T unit, const char* description, double most = 1e9) {
    const auto set = [&limit, unit](double units) {
      limit = T(std::lround(std::ceil(units * static_cast<double>(Count(unit)))));
    };
    WithVariable(app.add_option_function<double>(name, set, description))
        ->check(CLI::Range(0.001, most).description(""))
        ->check([](const std::string& text) {
          return std::isnan(std::strtod(text.c_str(), nullptr)) ? "must be a number" : "";
        })
        ->type_name("N")
        ->default_str(std::to_string(Count(limit) / Count(unit)))
        ->group("Limits");
  };
  constexpr std::chrono::milliseconds kSecond = std::chrono::seconds(1);
  add("--max-body-mb", limits.max_body_bytes, kMiB, "The largest request body");
  add("--max-buffered-mb", limits.max_buffered_bytes, kMiB, "The bodies, tensors and answers of all requests");
  add("--max-run-mb", limits.max_run_bytes, kMiB, "The working memory of one ONNX model");
  add("--max-connections", limits.max_connections, size_t{1}, "Open connections");
  add("--max-instances", limits.max_instances, size_t{1}, "Instances in one request");
  // Readers recurse, simdjson stops at 1,024 levels, and libllama counts a text's bytes in 32 bits.
  add("--max-nesting", limits.max_nesting, size_t{1}, "Levels of JSON", 1000);
  add("--max-text-mb", limits.max_text_bytes, kMiB, "A text, or a body for a language model or embeddings", 1000);
  add("--max-grammar-kb", limits.max_grammar_bytes, kKiB, "A grammar or JSON schema");
  add("--max-context", limits.max_context_tokens, size_t{1}, "Tokens in a context, if the model has room for more");
  add("--max-values", limits.max_elements, size_t{1}, "Numbers in one tensor, or values in one answer");
  add("--max-strings", limits.max_strings, size_t{1}, "Strings in one tensor");
  add("--max-pixels", limits.max_pixels, size_t{1}, "Pixels in one image");
  add("--max-queued", limits.max_queued, size_t{1}, "Requests waiting for one model");
  add("--max-sessions", limits.max_sessions, size_t{1}, "Sessions");
  add("--kv-cache-mb", limits.kv_cache_bytes, kMiB, "The KV cache of one language model");
  add("--model-memory-mb", limits.language_model_bytes, kMiB, "The files of all the language models in memory");
  add("--idle-timeout", limits.model_idle_timeout, kSecond,
      "Seconds that an unused language model or old version stays in memory");
  add("--load-timeout", limits.load_timeout, kSecond, "Seconds to try a model, and again for each GiB of its files");
  add("--drain-timeout", limits.shutdown_grace, kSecond, "Seconds that requests get to finish after SIGTERM");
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
  const auto add_switch = [&](const char* name, bool& value, const char* description) {
    WithVariable(app.add_flag(name, value, description));
  };
  add("--host", flags->host, "H", "The address to listen on")->default_str("127.0.0.1");
  add("--port", flags->port, "N", "The HTTP port; 0 takes a free one")->default_str(std::to_string(kHttpPort));
  add("--grpc-port", flags->grpc_port, "N", "The gRPC port; 0 takes a free one")
      ->default_str(std::to_string(kGrpcPort));
  flags->AddTo(app);
  add("--project", flags->project, "P", "The Cloud ML project that the models belong to");
  add("--replica", flags->replica, "NAME", "Starts the id of each session, for a proxy to route by")
      ->check([](const std::string& name) {
        return IsPlainName(name) ? "" : "must be up to 128 letters, digits and ._- with no dot first";
      });
  add("--safety-model", flags->safety_model, "MODEL", "The ONNX text classifier behind safety scores");
  add("--allow-root", flags->roots, "DIR", "A folder for the files of jobs, and that new versions may be copied from")
      ->check(CLI::ExistingDirectory)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  add("--allow-host", flags->allowed_hosts, "NAME", "A name to trust in Host and Origin, as localhost is")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  add_switch("--no-auth", flags->no_auth, "Serve other machines although there are no keys");
  CLI::Option* certificate =
      add("--tls-cert", flags->tls_certificate, "FILE", "A certificate chain in PEM, for HTTP and gRPC");
  CLI::Option* key = add("--tls-key", flags->tls_key, "FILE", "Its private key")->needs(certificate);
  certificate->needs(key);
  add("--log-format", flags->log_format, "text|json", "How the log is written")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case).description(""));
  add_switch("--access-log", flags->access_log, "Log every request");
  add_switch("--no-metrics", flags->no_metrics, "Count nothing");
  AddLimitFlags(app, flags->limits);
  AddExamples(
      app,
      {"serve models", "serve churn.onnx --port 9000", "serve --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem"},
      "Open the address in a browser for the console.");
  return [flags] { return Serve(*flags); };
}

}  // namespace portent

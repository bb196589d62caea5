#include "service/monitor.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "base/log.h"
#include "base/memory_budget.h"
#include "formats/errors.h"

namespace portent {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// It fits a string's own buffer, so that an id costs no allocation.
constexpr size_t kIdDigits = 15;

struct ModelFamily {
  const char* name;
  const char* help;
  MetricType type;
  ClientMetric (*collect)(const VersionStatus&);
  std::optional<ModelKind> only_for;
};

template <auto kMember>
ClientMetric Collect(const VersionStatus& version) {
  return (version.metrics.get()->*kMember).Collect();
}

ClientMetric CollectLoaded(const VersionStatus& version) { return {.gauge = {version.in_memory ? 1.0 : 0.0}}; }

using enum MetricType;
using enum ModelKind;
constexpr ModelFamily kModelFamilies[] = {
    {"model_loaded", "1 while the version is in memory.", Gauge, CollectLoaded},
    {"model_success_seconds", "Time to answer a request.", Histogram, Collect<&ModelMetrics::successes>},
    {"model_failure_seconds", "Time to fail a request.", Histogram, Collect<&ModelMetrics::failures>},
    {"queue_seconds", "Time that a prediction waited for the model.", Histogram, Collect<&ModelMetrics::queue>,
     kTensor},
    {"run_seconds", "Time of a run of the model.", Histogram, Collect<&ModelMetrics::runs>, kTensor},
    {"batch_size", "Instances in a run.", Histogram, Collect<&ModelMetrics::batch_rows>, kTensor},
    {"first_token_seconds", "Time to the first text of an answer.", Histogram, Collect<&ModelMetrics::first_token>,
     kLanguage},
    {"context_tokens_total", "Tokens added to contexts.", Counter, Collect<&ModelMetrics::context_tokens>, kLanguage},
    {"prompt_tokens_total", "Tokens of context and input that answers followed.", Counter,
     Collect<&ModelMetrics::prompt_tokens>, kLanguage},
    {"cached_tokens_total", "Prompt tokens found in the prefix cache.", Counter, Collect<&ModelMetrics::cached_tokens>,
     kLanguage},
    {"output_tokens_total", "Tokens generated.", Counter, Collect<&ModelMetrics::output_tokens>, kLanguage},
};

MetricFamily CollectFamily(const ModelFamily& family, std::span<const ModelStatus> models) {
  MetricFamily collected{fmt::format("portent_{}", family.name), family.help, family.type};
  for (const ModelStatus& model : models) {
    for (const VersionStatus& version : model.versions) {
      if (family.only_for && !version.Is(*family.only_for)) continue;
      const auto& [project, name, number] = version.name;
      collected.metric.emplace_back(family.collect(version)).label = {
          {"project", ToValidUtf8(project)}, {"model", ToValidUtf8(name)}, {"version", ToValidUtf8(number)}};
    }
  }
  return collected;
}

MetricFamily CollectRequests(const std::deque<RouteCounts>& routes) {
  MetricFamily family{"portent_requests_total", "Requests that have ended, by route and status.", Counter};
  for (const RouteCounts& counts : routes) {
    std::map<std::string_view, uint64_t> by_status = {{"OK", counts.successes}};
    for (size_t code = 0; code < counts.failures.size(); ++code) {
      by_status[ToWire(static_cast<Code>(code)).name] += counts.failures[code];
    }
    for (const auto& [status, count] : by_status) {
      if (count == 0) continue;
      family.metric.push_back({.label = {{"route", counts.route}, {"status", std::string(status)}},
                               .counter = {static_cast<double>(count)}});
    }
  }
  return family;
}

}  // namespace

Monitor::Monitor(Options options) : options_(options) {
  std::random_device random;
  constexpr uint64_t kSmallest = uint64_t{1} << (4 * (kIdDigits - 1));
  next_id_ = std::uniform_int_distribution(kSmallest, 8 * kSmallest)(random);
}

RouteCounts& Monitor::Register(std::string route) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(routes_, route, &RouteCounts::route);
  return known != routes_.end() ? *known : routes_.emplace_back(std::move(route));
}

std::string Monitor::RequestId(std::string_view offered) {
  constexpr size_t kLongest = 128;
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.:/=+").contains(static_cast<char>(c));
  };
  if (!offered.empty() && offered.size() <= kLongest && std::ranges::all_of(offered, is_plain)) {
    return std::string(offered);
  }
  std::string id(kIdDigits, '0');
  std::to_chars(id.data(), id.data() + kIdDigits, next_id_.fetch_add(1, std::memory_order_relaxed), 16);
  return id;
}

void Monitor::Finish(const Visit& visit, const Error* failure) const {
  if (options_.metrics) {
    auto& count =
        failure != nullptr ? visit.counts->failures[std::to_underlying(failure->code)] : visit.counts->successes;
    count.fetch_add(1, std::memory_order_relaxed);
  }
  const bool our_fault = failure != nullptr && (failure->code == Code::kInternal || failure->code == Code::kTimedOut);
  if (!our_fault && !options_.log_every_request) return;
  const auto took = duration_cast<std::chrono::microseconds>(Clock::now() - visit.start);
  LogEvent(our_fault ? spdlog::level::warn : spdlog::level::info, "request",
           {{"id", visit.id},
            {"route", visit.counts->route},
            {"project", visit.name.model.empty() ? "" : std::string_view(visit.name.project)},
            {"model", visit.name.model},
            {"version", visit.name.version},
            {"key_id", visit.key_id()},
            {"status", failure != nullptr ? ToWire(failure->code).name : "OK"},
            {"ms", static_cast<double>(took.count()) / 1000}});
}

Result<std::string> Monitor::Report(std::span<const ModelStatus> models) const {
  if (!options_.metrics) return Fail(Code::kNotFound, "this server was started with --no-metrics");
  std::vector<MetricFamily> families;
  for (const ModelFamily& family : kModelFamilies) families.push_back(CollectFamily(family, models));
  const std::lock_guard lock(mutex_);
  families.push_back(CollectRequests(routes_));
  families.push_back({"portent_buffered_bytes",
                      "Memory that requests hold, out of --max-buffered-mb.",
                      Gauge,
                      {{.gauge = {static_cast<double>(MemoryBudgetInUse())}}}});
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace portent

#include "service/status_documents.h"

#include <ranges>

namespace portent {
namespace {

using State = VersionStatus::State;

Json OpenAiModel(const ModelStatus& model, const VersionStatus& version) {
  return {{"id", model.name.model},
          {"object", "model"},
          {"created", MarkOf(version.file->path).changed_ns / 1'000'000'000},
          {"owned_by", "portent"}};
}

Json Duration(const Timings& timings) {
  const auto totals = timings.Collect().histogram;
  return {{"count", totals.sample_count}, {"ns", static_cast<uint64_t>(totals.sample_sum * 1e9)}};
}

}  // namespace

Json ModelStatusDocument(const ModelStatus& model, std::string_view version) {
  const VersionStatus* named = model.Find(version);
  Json document = named != nullptr && named->Is(ModelKind::kLanguage) ? OpenAiModel(model, *named) : Json::object();
  document["name"] = model.name.model;
  document["ready"] = named != nullptr && model.Serves(*named);
  Json& list = document["model_version_status"] = Json::array();
  for (const VersionStatus& one : model.versions | std::views::reverse) {
    if (!version.empty() && &one != named) continue;
    const bool failed = one.state == State::kFailed;
    list.push_back({{"version", one.name.version},
                    {"state", model.Serves(one)          ? "AVAILABLE"
                              : failed || model.unloaded ? "END"
                                                         : "LOADING"},
                    {"status", {{"error_code", failed ? "UNKNOWN" : "OK"}, {"error_message", one.error}}}});
  }
  return document;
}

Json OpenAiModelList(std::span<const ModelStatus> models) {
  Json list = Json::array();
  for (const ModelStatus& model : models) {
    const VersionStatus* version = model.Find("");
    if (version != nullptr && version->Is(ModelKind::kLanguage)) list.push_back(OpenAiModel(model, *version));
  }
  return {{"object", "list"}, {"data", list}};
}

Json ServerMetadata() {
  return {{"name", "portent"},
          {"version", PORTENT_VERSION},
          {"extensions", {"binary_tensor_data", "model_configuration", "model_repository", "statistics"}}};
}

Json RepositoryIndex(std::span<const ModelStatus> models, bool only_ready) {
  Json index = Json::array();
  for (const ModelStatus& model : models) {
    if (model.versions.empty() && !only_ready) index.push_back({{"name", model.name.model}});
    for (const VersionStatus& version : model.versions) {
      if (only_ready && !model.Serves(version)) continue;
      const bool loading = version.state == State::kLoading && !model.unloaded;
      index.push_back({{"name", model.name.model},
                       {"version", version.name.version},
                       {"state", model.Serves(version) ? "READY"
                                 : loading             ? "LOADING"
                                                       : "UNAVAILABLE"},
                       {"reason", model.unloaded ? "unloaded" : version.error}});
    }
  }
  return index;
}

Json ModelStatistics(std::span<const ModelStatus> models, std::string_view version) {
  Json list = Json::array();
  for (const ModelStatus& model : models) {
    for (const VersionStatus& one : model.versions) {
      if (!one.metrics || (!version.empty() && one.name.version != version)) continue;
      const ModelMetrics& metrics = *one.metrics;
      const auto batches = metrics.batch_rows.Collect().histogram;
      list.push_back({{"name", model.name.model},
                      {"version", one.name.version},
                      {"last_inference", 1000 * one.last_use.value_or(0)},
                      {"inference_count", static_cast<uint64_t>(batches.sample_sum)},
                      {"execution_count", batches.sample_count},
                      {"inference_stats",
                       {{"success", Duration(metrics.successes)},
                        {"fail", Duration(metrics.failures)},
                        {"queue", Duration(metrics.queue)},
                        {"compute_infer", Duration(metrics.runs)}}}});
    }
  }
  return {{"model_stats", list}};
}

Result<void> CheckServes(const Catalog& catalog, const ModelName& name) {
  const ModelStatus model = PORTENT_TRY(catalog.Status(name));
  const VersionStatus* version = model.Find(name.version);
  if (version != nullptr && model.Serves(*version)) return {};
  return Fail(Code::kUnavailable, "{} is not ready", name);
}

}  // namespace portent

#include "batch/child_job.h"

#include <cstring>

#include "base/child.h"
#include "base/text.h"
#include "batch/courtesy.h"

namespace portent {

// Parent and child are one program, so these forms are free to change.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelFile, path, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roots, allowed, withheld)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchSpec, model_name, model, model_digest, inputs, output, settings, roots,
                                   keeps_inputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limits, max_body_bytes, max_nesting, max_elements, max_strings, max_pixels,
                                   max_run_bytes, max_text_bytes, max_grammar_bytes, max_context_tokens, kv_cache_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoadOptions, threads, device, limits, models, safety_model, confined, own_project)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Error, code, message)

Result<BatchCounts> RunInChild(const std::filesystem::path& program, const BatchSpec& spec, const LoadOptions& options,
                               const BatchObserver& observer, const std::function<bool()>& has_requests,
                               const std::stop_token& stop) {
  std::optional<Result<BatchCounts>> outcome;
  std::string last_words;
  const auto hear = [&](std::string_view line, pid_t child) {
    const Json report = ParseJson(line, "").value_or(Json());
    if (report.contains("note")) return observer.note(report["note"].get<std::string>());
    if (report.contains("progress") && has_requests()) kill(child, Courtesy::kSignal);
    if (report.contains("progress")) return observer.advance(report["counts"], report["progress"]);
    if (report.contains("done")) outcome = report["done"].get<BatchCounts>();
    if (report.contains("failed")) outcome = std::unexpected(report["failed"].get<Error>());
    if (report.is_null()) last_words = line;
  };
  const ChildEnding ending = PORTENT_TRY(RunChild({program, {kChildJobCommand}, Dump({spec, options})}, hear, stop));
  if (outcome) return *outcome;
  if (ending.signal == 0) return Fail(Code::kInternal, "its process ended early: {}", Quoted(last_words));
  return Fail(Code::kCancelled, "its process was killed: {}{}", strsignal(ending.signal),
              last_words.empty() ? "" : ", after " + Quoted(last_words));
}

Result<void> RunForParent() {
  const std::string order = ActAsChild();
  Courtesy courtesy;

  const auto report = [](const Json& fields) { fmt::println(stderr, "{}", Dump(fields)); };
  auto next_report = Clock::now();
  const BatchObserver observer{.note = [&](std::string_view text) { report({{"note", text}}); },
                               .advance =
                                   [&](BatchCounts counts, double progress) {
                                     if (Clock::now() < next_report) return;
                                     next_report = Clock::now() + std::chrono::milliseconds(250);
                                     report({{"counts", counts}, {"progress", progress}});
                                   },
                               .wrote = std::bind_front(&Courtesy::PaceWriting, &courtesy)};
  return ReadingJson("the order", [&] -> Result<void> {
    const Json parts = PORTENT_TRY(ParseJson(order, "the order"));
    const BatchSpec spec = parts.at(0);
    // Relative paths start at the first root.
    if (spec.roots && chdir(spec.roots->allowed.at(0).c_str()) != 0) return SystemFault("use", spec.roots->allowed[0]);
    const Result<BatchCounts> counts = RunBatch(spec, parts.at(1), observer);
    report(counts ? Json{{"done", *counts}} : Json{{"failed", counts.error()}});
    return {};
  });
}

}  // namespace portent

#include <fmt/chrono.h>

#include <fstream>
#include <mutex>

#include "base/numbers.h"
#include "batch/child_job.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/progress_bar.h"

namespace portent {
namespace {

namespace fs = std::filesystem;
using Seconds = std::chrono::duration<double>;

constexpr int kSomeRecordsFailed = 3;
constexpr size_t kMostShards = 99'999;

struct BatchFlags : ModelFlags {
  BatchSpec spec;
  bool json = false;
};

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

// Rates are of this run alone, and not of what an earlier one left.
class Display {
 public:
  void Note(std::string_view text) {
    const std::lock_guard lock(mutex_);
    bar_.End();
    fmt::println(stderr, "note: {}", text);
  }

  void Advance(BatchCounts counts, double progress) {
    const std::lock_guard lock(mutex_);
    if (!start_) start_ = {Clock::now(), counts.predictions + counts.errors, progress};
    if (progress <= start_->progress || progress >= 1) return;
    const Seconds left = Elapsed() * (1 - progress) / (progress - start_->progress);
    bar_.Show(progress, fmt::format("{}, {}, {:%T} left", Counted(counts.predictions + counts.errors, "record"),
                                    Rate(counts), std::chrono::ceil<std::chrono::seconds>(left)));
  }

  void Finish(BatchCounts counts) {
    std::string summary = Counted(counts.predictions, "prediction") + " and " + Counted(counts.errors, "error");
    if (counts.predictions + counts.errors > start_->records) {
      bar_.Show(1, "");
      summary += fmt::format(" in {:.1f} s, {}", Elapsed().count(), Rate(counts));
    }
    if (counts.truncated > 0) summary += fmt::format("; {} truncated", Counted(counts.truncated, "text"));
    fmt::println(stderr, "{}", summary);
  }

 private:
  [[nodiscard]] Seconds Elapsed() const { return Clock::now() - start_->time; }
  [[nodiscard]] std::string Rate(BatchCounts counts) const {
    const double rate = static_cast<double>(counts.predictions + counts.errors - start_->records) / Elapsed().count();
    return rate < 100 ? fmt::format("{:.1f}/s", rate) : fmt::format("{}/s", fmt::group_digits(std::llround(rate)));
  }

  struct Start {
    Clock::time_point time;
    uint64_t records;
    double progress;
  };
  std::mutex mutex_;
  std::optional<Start> start_;
  ProgressBar bar_;
};

void ShowFirstErrors(const fs::path& file) {
  constexpr size_t kMostShown = 3;
  std::ifstream errors(file);
  std::string line;
  for (size_t shown = 0; shown < kMostShown && std::getline(errors, line); ++shown) {
    const Json message = Member(ParseJson(line, "").value_or(Json()), "error");
    if (message.is_string()) fmt::println(stderr, "error: {}", message.get<std::string>());
  }
  fmt::println(stderr, "Every error is listed in {}", file.string());
}

Error WithAdvice(Error error) {
  if (error.code == Code::kUnavailable) error.message += "; make room, and run the same command again to resume";
  return error;
}

Result<int> RunJob(const BatchFlags& flags) {
  Display display;
  const LoadOptions options = flags.ToLoadOptions();
  BatchSpec spec = flags.spec;
  spec.model_name = flags.model;
  spec.model = PORTENT_TRY(FindOneModel(flags.model, options.models));
  if (const auto pinned = PinnedModel(spec)) {
    display.Note(fmt::format("going on with {:?}, which this job began with", pinned->path.string()));
    spec.model = *pinned;
  }
  const BatchCounts counts = PORTENT_TRY(
      RunBatch(spec, options, {std::bind_front(&Display::Note, &display), std::bind_front(&Display::Advance, &display)})
          .transform_error(WithAdvice));
  display.Finish(counts);
  if (counts.errors > 0) ShowFirstErrors(ShardFile(spec.output, "errors_stats", spec.shard, spec.shards));

  Json summary = counts;
  const std::string results = summary["results"] = ShardFile(spec.output, "results", spec.shard, spec.shards);
  fmt::println("{}", flags.json ? Dump(summary) : results);
  return counts.errors > 0 ? kSomeRecordsFailed : 0;
}

void ReadShard(const std::string& text, BatchSpec& spec) {
  const size_t slash = text.find('/');
  spec.shard = ParseNumber<size_t>(text.substr(0, slash)).value_or(SIZE_MAX);
  spec.shards = ParseNumber<size_t>(text.substr(slash + 1)).value_or(0);
  if (spec.shard >= spec.shards || spec.shards > kMostShards) {
    throw CLI::ValidationError("--shard",
                               fmt::format("must be I/N, with I from 0 to N - 1 and N up to {}", kMostShards));
  }
}

}  // namespace

Command DefineBatch(CLI::App& app) {
  auto flags = std::make_shared<BatchFlags>();
  BatchSettings& settings = flags->spec.settings;
  flags->AddWithModelTo(app);
  app.add_option("--input", flags->spec.inputs, "Files, folders or patterns; ** stands for any depth of folders")
      ->type_name("GLOB")
      ->required();
  app.add_option("--output", flags->spec.output, "The folder for the results")->type_name("DIR")->required();
  app.add_option_function<std::string>(
         "--shard", [flags](const std::string& text) { ReadShard(text, flags->spec); },
         "Do only part I of N, counting from 0")
      ->type_name("I/N");
  app.add_flag("--json", flags->json, "Print the counts as JSON");
  AddReadingFlags(app, settings);
  app.add_option("--batch-size", settings.batch_size, "The most records in one run of the model")->type_name("N");
  const auto add_for_prompts = [&](const char* name, auto& value, const char* type, const char* description) {
    app.add_option(name, value, description)->type_name(type)->group("Language models");
  };
  add_for_prompts("--system", settings.system, "TEXT", "What comes before every prompt");
  add_for_prompts("--max-tokens", settings.max_output_tokens, "N", "The longest answer");
  add_for_prompts("--input-options", settings.input_options, "JSON",
                  "InputOptions for every prompt, such as json_schema");
  app.add_flag("--raw-prompts", settings.raw_prompts, "Continue each text, without the chat template")
      ->group("Language models");
  AddExamples(app,
              {"batch churn --input 'exports/*.csv.gz' --output scores",
               "batch smollm --input prompts.txt --output answers --max-tokens 100 --shard 0/4"},
              "Run the same command again to resume. It exits with 3 if some records failed.");
  return [flags] { return RunJob(*flags); };
}

Command DefineChildJob(CLI::App& app) {
  app.group("");
  return RunForParent;
}

}  // namespace portent

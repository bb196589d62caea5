#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "formats/batch_settings.h"

namespace portent {
namespace {

struct PredictFlags : ModelFlags {
  std::vector<std::string> files;
  BatchSettings settings;
};

// Gathers instances, and prints a line for each of their predictions.
class Printer {
 public:
  Printer(Predictor& model, const Target& target, Wishes wishes) : model_(model), target_(target), wishes_(wishes) {}

  Result<void> Read(Lines& lines, const InstanceFile::Options& options) {
    constexpr size_t kMostInstances = 512;
    constexpr size_t kMostElements = size_t{1} << 21;
    InstanceFile file(lines, target_.model, target_.limits, options);
    for (const std::string& remark : PORTENT_TRY(file.Open())) fmt::println(stderr, "note: {}", remark);
    RecordReader reader = file.reader();
    bool any = false;
    while (const std::optional<std::string_view> record = PORTENT_TRY(file.Next())) {
      PORTENT_TRY(reader.Add({*record, file.number()}, target_.limits, *waiting_));
      any = true;
      places_.push_back(reader.PlaceOf(file.number()).Spell());
      if (places_.size() == kMostInstances || waiting_->elements() >= kMostElements || lines.MayWait()) {
        PORTENT_TRY(Flush());
      }
    }
    if (!any) return Fail(Code::kInvalid, "{} has no instances", lines.name());
    return {};
  }

  Result<void> Flush() {
    if (places_.empty()) return {};
    const std::vector<std::string> places = std::exchange(places_, {});
    Result<Batches> outputs = model_.RunHere(waiting_->TakeBatches());
    if (!outputs) {
      return Fail(outputs.error().code, "counting instances from {}, {}", places[0], outputs.error().message);
    }
    for (const int64_t cut : waiting_->truncated()) fmt::println(stderr, "note: {} was truncated", places[cut]);
    Bytes text;
    waiting_->WritePredictions(*outputs, "b64", '\n', text);
    waiting_.emplace(target_, wishes_);
    if (std::fwrite(text.data(), text.size(), 1, stdout) == 1 && std::fflush(stdout) == 0) return {};
    return SystemFault("write to", "standard output");
  }

 private:
  Predictor& model_;
  const Target& target_;
  Wishes wishes_;
  std::optional<Instances> waiting_{std::in_place, target_, wishes_};
  std::vector<std::string> places_;
};

Result<void> ReadFiles(const PredictFlags& flags, const Limits& limits, Printer& printer) {
  InstanceFile::Options reading = flags.settings.reading();
  reading.keys_images = flags.files.size() > 1;
  for (const std::string& name : flags.files.empty() ? std::vector<std::string>{"-"} : flags.files) {
    const Descriptor file = name == "-" ? Descriptor() : Descriptor(name, O_RDONLY);
    if (name != "-" && !file) return SystemFault("open", name);
    Lines lines(file ? file.get() : STDIN_FILENO, file ? name : "standard input", limits.max_body_bytes);
    PORTENT_TRY(printer.Read(lines, reading));
  }
  return {};
}

Result<void> PredictFiles(const PredictFlags& flags) {
  const LoadOptions options = flags.ToLoadOptions();
  const auto model = PORTENT_TRY(LoadTensorModel(flags.model, options));
  const Patience endless;
  const Target target{model->pipeline(), options.limits, endless};
  Printer printer(*model, target, flags.settings.wishes());
  // What came before a bad instance is still answered.
  Result<void> read = ReadFiles(flags, options.limits, printer);
  PORTENT_TRY(printer.Flush());
  return read;
}

}  // namespace

Command DefinePredict(CLI::App& app) {
  auto flags = std::make_shared<PredictFlags>();
  flags->AddWithModelTo(app);
  app.add_option("files", flags->files, "Images, CSV, JSON Lines, text or TFRecord; standard input by default")
      ->type_name("FILE");
  AddReadingFlags(app, flags->settings);
  app.add_flag("--json", "Print a line of JSON for each instance, as is done anyway");
  AddExamples(app, {"predict resnet cat.jpg dog.jpg --top-k 3", "predict churn.onnx < customers.csv"});
  return [flags] { return PredictFiles(*flags); };
}

}  // namespace portent

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "batch/batch_model.h"
#include "catalog/stamp.h"

namespace portent {
namespace {

// A piece should fit the cache with what is made of it, and take a second or so at most, since it is what a crash
// loses and what the last thread does alone.
PieceSize ChoosePieceSize(const Pipeline& model, size_t model_bytes, size_t batch_size) {
  constexpr size_t kMostRecords = 4096;
  constexpr size_t kMostAnswerElements = size_t{1} << 20;
  size_t per_row = 1;
  for (const TensorSpec& output : model.graph.outputs) {
    if (!model.head && output.shape && output.has_batch_axis) {
      per_row += CountElements(ShapeView(*output.shape).subspan(1)).value_or(0);
    }
  }
  const size_t records = std::clamp<size_t>(kMostAnswerElements / per_row, 1, kMostRecords);
  const bool is_heavy = model.text || model_bytes > 16 * kMiB;
  return {is_heavy ? 16 * kKiB : 512 * kKiB, batch_size > 0 ? std::min(batch_size, records) : records};
}

// Each thread runs the graph by itself, which wastes less than spreading each run over all of them.
class TensorBatchModel final : public BatchModel {
 public:
  TensorBatchModel(std::shared_ptr<Predictor> model, const BatchSpec& spec, const LoadOptions& options)
      : model_(std::move(model)),
        limits_(options.limits),
        wishes_(spec.settings.wishes()),
        threads_(options.threads),
        piece_size_(ChoosePieceSize(model_->pipeline(), Stamp(spec.model).bytes(), spec.settings.batch_size)) {}

  [[nodiscard]] const Pipeline& pipeline() const override { return model_->pipeline(); }
  [[nodiscard]] PieceSize piece_size() const override { return piece_size_; }
  [[nodiscard]] size_t callers() const override { return threads_; }

  Result<void> Answer(Piece& piece) override { return AnswerRange(piece, 0, piece.size()); }

 private:
  Result<void> AnswerRange(Piece& piece, size_t next, size_t end) {
    constexpr size_t kMostElements = size_t{1} << 20;  // Small images can make large tensors.
    auto& faults = piece.outcome.faults;
    while (next < end) {
      Instances instances({pipeline(), limits_, endless_}, wishes_);
      std::vector<size_t> indexes;
      for (; next < end && instances.elements() < kMostElements; ++next) {
        if (faults.contains(next)) continue;
        Result<void> added = piece.reader.Add(piece[next], limits_, instances);
        if (!added && !IsRecordFault(added.error())) return added;
        added ? indexes.push_back(next) : void(faults[next] = std::move(added.error().message));
      }
      if (!indexes.empty()) PORTENT_TRY(Run(piece, instances, indexes));
    }
    return {};
  }

  // If the model fails, halving finds the records at fault.
  Result<void> Run(Piece& piece, Instances& instances, std::span<const size_t> indexes) {
    Outcome& outcome = piece.outcome;
    const Result<Batches> outputs = model_->RunHere(instances.TakeBatches());
    if (outputs) {
      instances.WritePredictions(*outputs, "b64", '\n', outcome.predictions);
      for (const int64_t cut : instances.truncated()) outcome.truncated.push_back(indexes[cut]);
      return {};
    }
    if (!IsRecordFault(outputs.error())) return std::unexpected(outputs.error());
    if (indexes.size() == 1) {
      const Place place = piece.reader.PlaceOf(outcome.numbers[indexes[0]]);
      outcome.faults[indexes[0]] = fmt::format("{}: {}", place.Spell(), outputs.error().message);
      return {};
    }
    const size_t middle = indexes[indexes.size() / 2];
    PORTENT_TRY(AnswerRange(piece, indexes.front(), middle));
    return AnswerRange(piece, middle, indexes.back() + 1);
  }

  const std::shared_ptr<Predictor> model_;
  const Limits limits_;
  const Patience endless_;
  const Wishes wishes_;
  const size_t threads_;
  const PieceSize piece_size_;
};

}  // namespace

Result<std::unique_ptr<BatchModel>> LoadTensorBatchModel(const BatchSpec& spec, const LoadOptions& options) {
  const BatchSettings& settings = spec.settings;
  if (!settings.system.empty() || settings.raw_prompts || settings.max_output_tokens ||
      !settings.input_options.empty()) {
    return Fail(Code::kInvalid, "{} is a tensor model; leave out the settings for prompts", Quoted(spec.model_name));
  }
  LoadOptions on_one_thread = options;
  on_one_thread.threads = 1;
  auto model = std::get<std::shared_ptr<Predictor>>(PORTENT_TRY(LoadNamingFile(spec.model, on_one_thread)));
  return std::make_unique<TensorBatchModel>(std::move(model), spec, options);
}

}  // namespace portent

#include "generate/safety.h"

#include <algorithm>
#include <ranges>

#include "predict/text_runs.h"

namespace portent {

Result<std::unique_ptr<SafetyClassifier>> SafetyClassifier::Load(std::unique_ptr<Engine> engine,
                                                                 const std::filesystem::path& folder) {
  std::unique_ptr<SafetyClassifier> classifier(new SafetyClassifier);
  Pipeline& model = classifier->model_ = PORTENT_TRY(Pipeline::Load(engine->signature(), folder));
  if (!model.obstacle.empty()) return Fail(Code::kInvalid, "{}", model.obstacle);
  if (!model.text || !model.head || model.head->activation == Head::Activation::kNone) {
    return Fail(Code::kInvalid,
                "it must take input_ids and give a row of logits for each text, with a config.json or an activation in "
                "portent.toml to make them probabilities");
  }
  classifier->engine_ = std::move(engine);

  Windows windows;
  const Scores trial = PORTENT_TRY(classifier->Score("Hello.", windows, {Clock::now() + std::chrono::seconds(10)}));
  std::vector<std::string>& labels = model.head->labels;
  while (labels.size() < trial.size()) labels.push_back(fmt::format("LABEL_{}", labels.size()));
  return classifier;
}

Result<Scores> SafetyClassifier::Score(std::string_view text, Windows& windows, const Patience& patience) {
  const TextTokenizer::Ids ids = PORTENT_TRY(model_.text->tokenizer().Encode(text));
  const size_t room = model_.text->room();
  Scores highest;
  for (size_t index = 0, start = 0;; ++index, start += room - room / 4) {
    const auto window = std::span(ids).subspan(start, std::min(room, ids.size() - start));
    if (index == windows.size()) windows.emplace_back();
    auto& [scored, scores] = windows[index];
    if (scores.empty() || !std::ranges::equal(scored, window)) {
      scores = PORTENT_TRY(Run(window, patience));
      scored.assign_range(window);
    }
    highest.resize(scores.size());
    std::ranges::transform(highest, scores, highest.begin(), std::ranges::max);
    if (start + room >= ids.size()) return highest;
  }
}

Result<Scores> SafetyClassifier::Run(std::span<const int32_t> text, const Patience& patience) {
  const Tensors inputs = model_.text->ToTensors(model_.text->tokenizer().Frame(text));
  const std::lock_guard lock(mutex_);
  PORTENT_TRY(patience.Check());
  const Result<Batch> scores = RunPadded(*engine_, model_, std::array{&inputs}, patience);
  if (scores) return scores->tensors[0].elements<float>() | std::ranges::to<Scores>();
  PORTENT_TRY(patience.Check());
  return Fail(Code::kInternal, "the safety classifier failed: {}", scores.error().message);
}

}  // namespace portent

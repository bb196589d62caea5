#include "predict/text_runs.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace portent {

Result<Batch> RunPadded(Engine& engine, const Pipeline& model, std::span<const Tensors* const> texts,
                        const Patience& patience) {
  const Batch inputs{.tensors = model.text->Pad(texts), .rows = texts.size(), .prepared = true};
  return model.Finish(inputs, PORTENT_TRY(engine.Run(inputs.tensors, &patience)));
}

bool CanPadTexts(Engine& engine, const Pipeline& model) {
  if (!model.text || !model.head || !model.graph.stacks) return false;
  const Result<TextInput::Prepared> sample = model.text->Prepare("One text, with several words in it.", {}, true);
  if (!sample) return false;
  const auto beside = [&](std::optional<int32_t> neighbour) -> Result<std::vector<float>> {
    const auto ids = TextTokenizer::Ids(std::min(sample->tokens + 8, model.text->room()), neighbour.value_or(0));
    const Tensors other = model.text->ToTensors(model.text->tokenizer().Frame(ids));
    const Tensors* texts[] = {&sample->tensors, &other};
    const Patience patience{Clock::now() + std::chrono::seconds(30)};
    const Batch answers = PORTENT_TRY(RunPadded(engine, model, std::span(texts).first(neighbour ? 2 : 1), patience));
    return SliceRows(answers.tensors, 0, 1)[0].elements<float>() | std::ranges::to<std::vector>();
  };
  const auto alone = beside({});
  if (!alone) return false;
  const auto padded = beside(7);
  if (!padded || padded != beside(11)) return false;
  constexpr float kTolerance = 1e-4F;
  return std::ranges::equal(
      *alone, *padded, [](float a, float b) { return std::abs(a - b) <= kTolerance * std::max(1.0F, std::abs(a)); });
}

std::vector<size_t> PlanRuns(std::span<const size_t> lengths) {
  // In tokens: what a run costs before its first, and the size past which its working memory outgrows the caches.
  constexpr size_t kRunCost = 12;
  constexpr size_t kLargestRun = 512;
  struct Plan {
    size_t cost = 0;
    size_t last_run = 0;
  };
  std::vector<Plan> best(1);  // For each number of the shortest texts.
  for (const size_t longest : lengths) {
    Plan plan{SIZE_MAX};
    for (size_t count = 1; count <= best.size() && (count == 1 || count * longest <= kLargestRun); ++count) {
      const size_t cost = best[best.size() - count].cost + kRunCost + count * longest;
      if (cost < plan.cost) plan = {cost, count};
    }
    best.push_back(plan);
  }
  std::vector<size_t> runs;
  for (size_t left = lengths.size(); left > 0; left -= runs.back()) runs.push_back(best[left].last_run);
  std::ranges::reverse(runs);
  return runs;
}

}  // namespace portent

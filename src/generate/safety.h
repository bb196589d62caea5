#pragma once

#include <mutex>

#include "features/pipeline.h"
#include "predict/engine.h"

namespace portent {

using Scores = std::vector<float>;

// An ONNX text classifier with its tokenizer. Any thread may use it, and runs take turns.
class SafetyClassifier {
 public:
  // `folder` holds the tokenizer.json and config.json that go with the engine's model.
  static Result<std::unique_ptr<SafetyClassifier>> Load(std::unique_ptr<Engine> engine,
                                                        const std::filesystem::path& folder);

  // The windows of one response that have been scored so far.
  using Windows = std::vector<std::pair<TextTokenizer::Ids, Scores>>;

  // A probability for each category. A text that is longer than the model's window is covered by windows that overlap
  // by a quarter, and each category gets its highest score. A window whose tokens are as in `windows` isn't run again.
  Result<Scores> Score(std::string_view text, Windows& windows, const Patience& patience);

  [[nodiscard]] const std::vector<std::string>& categories() const { return model_.head->labels; }

 private:
  SafetyClassifier() = default;
  Result<Scores> Run(std::span<const int32_t> text, const Patience& patience);

  Pipeline model_;
  std::mutex mutex_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace portent

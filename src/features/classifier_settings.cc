#include "features/classifier_settings.h"

#include <algorithm>
#include <cmath>

#include "base/json_file.h"

namespace portent {
namespace {

size_t MaxTokens(const Json& model, const Json& tokenizer) {
  constexpr double kUsual = 512;
  constexpr double kUnset = 1e6;  // transformers writes 1e30.
  double most =
      Member(tokenizer, "model_max_length").is_number() ? tokenizer.at("model_max_length").get<double>() : kUnset;
  if (const Json& positions = Member(model, "max_position_embeddings"); positions.is_number()) {
    // These families number their positions from two.
    const std::string family = model.value("model_type", "");
    const bool skips_two = family.contains("roberta") || family == "camembert" || family == "mpnet";
    most = std::min(most, positions.get<double>() - (skips_two ? 2 : 0));
  }
  return static_cast<size_t>(most >= 1 && most < kUnset ? most : kUsual);
}

}  // namespace

Result<ClassifierSettings> ClassifierSettings::Read(const std::filesystem::path& folder) {
  const Json model = PORTENT_TRY(ReadJsonObject(folder / "config.json"));
  const Json tokenizer = PORTENT_TRY(ReadJsonObject(folder / "tokenizer_config.json"));
  return ReadingJson("config.json", [&]() -> Result<ClassifierSettings> {
    ClassifierSettings settings{.multi_label = Member(model, "problem_type") == "multi_label_classification",
                                .max_tokens = MaxTokens(model, tokenizer)};
    if (Member(model, "pad_token_id").is_number()) settings.padding_id = model.at("pad_token_id");
    const Json& labels = Member(model, "id2label");
    for (size_t i = 0; i < labels.size(); ++i) settings.labels.push_back(labels.at(std::to_string(i)));
    return settings;
  });
}

std::vector<float> ClassifierSettings::Probabilities(std::span<const float> logits) const {
  std::vector<float> scores;
  if (multi_label || logits.size() == 1) {
    for (const float logit : logits) scores.push_back(1 / (1 + std::exp(-logit)));
    return scores;
  }
  const float largest = std::ranges::max(logits);
  for (const float logit : logits) scores.push_back(std::exp(logit - largest));
  const float sum = std::ranges::fold_left(scores, 0.0F, std::plus());
  for (float& score : scores) score /= sum;
  return scores;
}

}  // namespace portent

#include "generate/safety.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace portent {

Result<std::unique_ptr<SafetyClassifier>> SafetyClassifier::Load(std::unique_ptr<Engine> engine,
                                                                 const std::filesystem::path& folder) {
  std::unique_ptr<SafetyClassifier> classifier(new SafetyClassifier);
  classifier->tokenizer_ = PORTENT_TRY(TextTokenizer::Load(folder / "tokenizer.json"));
  ClassifierSettings& settings = classifier->settings_ = PORTENT_TRY(ClassifierSettings::Read(folder));
  for (const TensorSpec& input : engine->signature().inputs) {
    const bool known = input.name == "input_ids" || input.name == "attention_mask" || input.name == "token_type_ids";
    if (!known || (input.dtype != DType::kInt64 && input.dtype != DType::kInt32) ||
        (input.shape && input.shape->size() != 2)) {
      return Fail(Code::kInvalid,
                  "its input {} is {}; a text classifier takes input_ids, attention_mask and token_type_ids, as rows "
                  "of integers",
                  Quoted(input.name), Describe(input));
    }
    if (input.shape && input.shape->back() != kAnySize) {
      settings.max_tokens = classifier->fixed_length_ = input.shape->back();
    }
  }
  const size_t special_tokens = classifier->tokenizer_.Frame({}).ids.size();
  if (settings.max_tokens <= special_tokens) {
    return Fail(Code::kInvalid, "it takes only {} tokens", settings.max_tokens);
  }
  classifier->window_ = settings.max_tokens - special_tokens;
  classifier->engine_ = std::move(engine);

  Windows windows;
  const Scores trial = PORTENT_TRY(classifier->Score("Hello.", windows, {}));
  if (!settings.labels.empty() && settings.labels.size() != trial.size()) {
    return Fail(Code::kInvalid, "it gives {} scores, but id2label in config.json names {}", trial.size(),
                settings.labels.size());
  }
  while (settings.labels.size() < trial.size()) {
    settings.labels.push_back(fmt::format("LABEL_{}", settings.labels.size()));
  }
  return classifier;
}

Result<Scores> SafetyClassifier::Score(std::string_view text, Windows& windows, const Patience& patience) {
  const TextTokenizer::Ids ids = PORTENT_TRY(tokenizer_.Encode(text));
  Scores highest;
  for (size_t index = 0, start = 0;; ++index, start += window_ - window_ / 4) {
    const auto window = std::span(ids).subspan(start, std::min(window_, ids.size() - start));
    if (index == windows.size()) windows.emplace_back();
    auto& [scored, scores] = windows[index];
    if (scores.empty() || !std::ranges::equal(scored, window)) {
      scores = PORTENT_TRY(Run(window, patience));
      scored.assign_range(window);
    }
    highest.resize(scores.size());
    std::ranges::transform(highest, scores, highest.begin(), std::ranges::max);
    if (start + window_ >= ids.size()) return highest;
  }
}

Result<Scores> SafetyClassifier::Run(std::span<const int32_t> text, const Patience& patience) {
  auto [ids, type_ids] = tokenizer_.Frame(text);
  TextTokenizer::Ids mask(ids.size(), 1);
  const size_t length = std::max({ids.size(), fixed_length_, size_t{1}});
  ids.resize(length, settings_.padding_id);
  type_ids.resize(length);
  mask.resize(length);

  Tensors inputs;
  for (const TensorSpec& spec : engine_->signature().inputs) {
    Tensor& tensor = inputs.emplace_back(Tensor{.dtype = spec.dtype, .shape = {1, static_cast<int64_t>(length)}});
    for (const int32_t value : spec.name == "input_ids" ? ids : spec.name == "attention_mask" ? mask : type_ids) {
      spec.dtype == DType::kInt64 ? tensor.Append(int64_t{value}) : tensor.Append(value);
    }
  }
  const std::lock_guard lock(mutex_);
  PORTENT_TRY(patience.Check());
  const Tensor output = PORTENT_TRY(engine_->Run(inputs, &patience)).at(0);
  Scores logits;
  if (output.dtype == DType::kFloat32) logits.assign_range(output.elements<float>());
  if (output.dtype == DType::kFloat16) {
    for (const Float16 logit : output.elements<Float16>()) logits.push_back(logit);
  }
  if (logits.empty() || output.shape.size() > 2 ||
      !std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return Fail(Code::kInternal, "the safety classifier's first output must be one row of finite logits, but is {}{}",
                output.dtype, Describe(output.shape));
  }
  return settings_.Probabilities(logits);
}

}  // namespace portent

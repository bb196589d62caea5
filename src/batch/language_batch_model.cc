#include "base/text.h"
#include "batch/batch_model.h"
#include "formats/prompts.h"
#include "formats/session.h"
#include "generate/model_session.h"
#include "generate/prompt.h"

namespace portent {
namespace {

// Each caller waits on one prompt. The model's loop batches them, and its cache reads a shared prefix once.
class LanguageBatchModel final : public BatchModel {
 public:
  LanguageBatchModel(std::shared_ptr<LanguageModel> model, BatchSettings settings, InputOptions defaults, Limits limits)
      : model_(std::move(model)), settings_(std::move(settings)), defaults_(std::move(defaults)), limits_(limits) {}

  [[nodiscard]] const Pipeline& pipeline() const override { return PromptPipeline(); }
  [[nodiscard]] PieceSize piece_size() const override { return {.bytes = SIZE_MAX, .records = 1}; }
  [[nodiscard]] size_t callers() const override {
    constexpr size_t kUsualStreams = 32;
    constexpr size_t kMostStreams = 256;
    return settings_.batch_size > 0 ? std::min<size_t>(settings_.batch_size, kMostStreams) : kUsualStreams;
  }

  Result<void> Answer(Piece& piece) override {
    if (!piece.outcome.faults.empty()) return {};
    Result<void> answered = ReadPrompt(piece.reader, piece[0], defaults_, limits_).and_then([&](const Prompt& prompt) {
      return Execute(prompt, piece.outcome.predictions).transform_error([&](const Error& error) {
        return Error{error.code, fmt::format("{}: {}", piece.reader.PlaceOf(piece[0].number).Spell(), error.message)};
      });
    });
    if (answered || !IsRecordFault(answered.error())) return answered;
    piece.outcome.faults[0] = answered.error().message;
    return {};
  }

 private:
  // A text is the user's turn in a chat, if the model has a template and nothing says that it is laid out already.
  [[nodiscard]] InputOptions LaidOut(InputOptions input) const {
    const bool is_raw = settings_.raw_prompts || input.special_tokens || model_->tokenizer().chat_template() == nullptr;
    if (input.messages.empty() && is_raw) {
      input.text.insert(0, settings_.system);
      return input;
    }
    if (input.messages.empty()) input.messages = {{"user", std::exchange(input.text, "")}};
    if (!settings_.system.empty() && input.messages[0].role != "system") {
      input.messages.insert(input.messages.begin(), {"system", settings_.system});
    }
    return input;
  }

  Result<void> Execute(const Prompt& prompt, Bytes& out) {
    if (prompt.input.text.empty() && prompt.input.messages.empty()) return Fail(Code::kRejected, "it has no text");
    std::string text;
    const ResponseSummary summary = PORTENT_TRY(Await<ResponseSummary>([&](ModelSession::Done<ResponseSummary> done) {
      return std::make_shared<ModelSession>(*model_)->Execute(
          LaidOut(prompt.input), {},
          {.on_response = [&](const ResponseChunk& chunk) { text += chunk.text; }, .on_complete = std::move(done)});
    }));
    WriteAnswer(prompt, text, summary, out);
    return {};
  }

  const std::shared_ptr<LanguageModel> model_;
  const BatchSettings settings_;
  const InputOptions defaults_;
  const Limits limits_;
};

Result<InputOptions> ReadDefaults(const BatchSettings& settings, const Limits& limits) {
  InputOptions defaults{.max_output_tokens = settings.max_output_tokens};
  if (settings.input_options.empty()) return defaults;
  defaults = PORTENT_TRY(DecodeInputOptions(Bytes(settings.input_options), limits, defaults));
  if (!defaults.text.empty() || !defaults.messages.empty()) {
    return Fail(Code::kInvalid, "they may have no text or messages; give what all prompts share as the system prompt");
  }
  PORTENT_TRY(CheckOptions(defaults, limits));
  return defaults;
}

}  // namespace

Result<std::unique_ptr<BatchModel>> LoadLanguageBatchModel(const BatchSpec& spec, const LoadOptions& options) {
  if (spec.settings.top_k || spec.settings.truncate) {
    return Fail(Code::kInvalid, "{} is a language model; give top_k or max_tokens among its input options instead",
                Quoted(spec.model_name));
  }
  Result<InputOptions> defaults = ReadDefaults(spec.settings, options.limits);
  if (!defaults) return Fail(Code::kInvalid, "the input options are wrong: {}", defaults.error().message);
  LoadOptions roomy = options;
  roomy.limits.max_queued = SIZE_MAX;  // callers() is the limit.
  auto model = std::get<std::shared_ptr<LanguageModel>>(PORTENT_TRY(LoadNamingFile(spec.model, roomy)));
  return std::make_unique<LanguageBatchModel>(std::move(model), spec.settings, *std::move(defaults), options.limits);
}

}  // namespace portent

#include <algorithm>

#include "generate/chat_template.h"
#include "generate/sampler.h"
#include "generate/session_call.h"
#include "generate/text_stream.h"

namespace portent {

class ModelSession::ExecuteCall final : public Call {
 public:
  ExecuteCall(std::shared_ptr<ModelSession> session, InputOptions options, Patience limits, Responder responder)
      : Call(std::move(session), std::move(options), std::move(limits)),
        responder_(std::move(responder)),
        stream_(input.stop) {
    generates = true;
    speculates = input.speculate;
  }

  Result<void> Prepare() override {
    PORTENT_TRY(CheckNotVast());
    sampler_ = PORTENT_TRY(Sampler::Create(input, model.tokenizer()));
    Tokens context = input.ignore_context ? Tokens{} : history;
    const Tokens added = PORTENT_TRY(EncodeInput(model.tokenizer(), input, {context.empty(), /*awaits_answer=*/true}));
    summary_.input_tokens = PORTENT_TRY(Read(std::move(context), added));
    summary_.context_tokens = static_cast<uint32_t>(tokens.size() - added.size());
    responder_.on_start();
    return {};
  }

  [[nodiscard]] Pause CheckPause() const override {
    return scoring_ ? Pause::kBriefly : responder_.is_backed_up() ? Pause::kForReader : Pause::kNone;
  }

  Result<bool> Continue(std::span<const float> logits) override {
    PORTENT_TRY(scored_);
    if (responder_.streams) Admission::MarkServed(ticket);
    const Token token = PORTENT_TRY(sampler_->Pick(logits));
    if (std::ranges::contains(model.tokenizer().end_tokens(), token)) return false;
    tokens.push_back(token);
    ++summary_.output_tokens;
    std::string text = stream_.Add(model.tokenizer().Piece(token));
    response_ += text;
    if (input.ts_interval > 0U && summary_.output_tokens % *input.ts_interval == 0) {
      SendWithScores(std::move(text));
    } else if (!text.empty()) {
      responder_.on_response({std::move(text)});
    }
    if (stream_.stopped()) return false;
    if (summary_.output_tokens != input.max_output_tokens && tokens.size() < model.info().context_size) return true;
    summary_.finish_reason = FinishReason::kLength;
    return false;
  }

  void Finish(Result<void> outcome) override {
    summary_.cached_tokens = static_cast<uint32_t>(reused_length);
    std::string tail = stream_.Flush();
    if (outcome && input.keep) outcome = PrepareToKeep(response_ + tail);
    // Queued behind any chunk that is still being scored.
    Task conclude = [this, self = shared_from_this(), outcome = std::move(outcome), tail = std::move(tail)] {
      const auto commit = [&] {
        if (input.keep) history = std::move(kept_);
        return summary_;
      };
      Complete(outcome.and_then([&] { return SendTail(tail); }), commit, responder_.on_complete);
    };
    input.ts_interval ? model.scoring_.Post(std::move(conclude)) : conclude();
  }

 private:
  // The response pauses meanwhile, which keeps its chunks in order and leaves the cores to the classifier.
  void SendWithScores(std::string text) {
    scoring_ = true;
    model.scoring_.Post([this, self = shared_from_this(), text = std::move(text)] mutable {
      scored_ = ScoreResponse().transform(
          [&](Scores scores) { responder_.on_response({std::move(text), std::move(scores)}); });
      scoring_ = false;
      model.loop_.Wake();
    });
  }

  Result<Scores> ScoreResponse() {
    PORTENT_TRY(CheckWanted(Clock::now()));
    return model.safety()->Score(response_, windows_, patience);
  }

  Result<void> SendTail(const std::string& tail) {
    PORTENT_TRY(scored_);
    response_ += tail;
    if (!tail.empty()) responder_.on_response({tail});
    if (input.ts_interval) summary_.ts_scores = PORTENT_TRY(ScoreResponse());
    return {};
  }

  // The context gets the answer that the caller saw, so without any stop string, and closed as the template does.
  Result<void> PrepareToKeep(std::string_view response) {
    kept_ = tokens;
    if (stream_.stopped()) {
      kept_.resize(kept_.size() - summary_.output_tokens);
      kept_.append_range(PORTENT_TRY(model.tokenizer().Encode(response)));
    }
    if (!input.messages.empty()) kept_.append_range(PORTENT_TRY(EncodeEndOfAnswer(model.tokenizer())));
    cache_length = context_length = CommonPrefix(kept_, tokens);
    return {};
  }

  Responder responder_;
  std::optional<Sampler> sampler_;
  TextStream stream_;
  Tokens kept_;
  ResponseSummary summary_;

  std::atomic<bool> scoring_ = false;  // While set, only the scoring thread changes what follows.
  std::string response_;
  SafetyClassifier::Windows windows_;
  Result<void> scored_;
};

Result<void> ModelSession::Execute(InputOptions input, Patience patience, Responder responder) {
  if (input.ts_interval && model_.safety() == nullptr) {
    return Fail(
        Code::kRejected,
        "ts_interval asks for safety scores, but there is no safety classifier; name one with --safety-model, or "
        "as safety_model in portent.toml");
  }
  return Enqueue(
      std::make_shared<ExecuteCall>(shared_from_this(), std::move(input), std::move(patience), std::move(responder)));
}

}  // namespace portent

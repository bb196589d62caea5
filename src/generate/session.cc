#include "generate/session.h"

#include <algorithm>

#include "generate/chat_template.h"
#include "generate/prompt.h"
#include "generate/sampler.h"
#include "generate/text_stream.h"

namespace portent {

class Session::Call : public Job {
 public:
  Call(std::shared_ptr<Session> session, InputOptions input, Patience patience)
      : session_(std::move(session)), input_(std::move(input)), patience_(std::move(patience)) {}

  [[nodiscard]] const InputOptions& input() const { return input_; }

  [[nodiscard]] Result<void> CheckWanted(Clock::time_point now) const final {
    if (session_->closed_) {
      return Fail(Code::kCancelled, "the session was deleted, or replaced by a new one on its handle");
    }
    return patience_.Check(now);
  }

  // Fills `tokens`, when the calls before this one are over.
  Result<void> Prepare() {
    PORTENT_TRY(CheckWanted(Clock::now()));
    Tokens context = generates && input_.ignore_context ? Tokens{} : history();
    context_length = context.size();
    Prompt prompt = PORTENT_TRY(BuildPrompt(tokenizer(), std::move(context), input_, generates, context_size()));
    tokens = std::move(prompt.tokens);
    cache_length = tokens.size();
    input_tokens_ = static_cast<uint32_t>(prompt.input_tokens);
    Started();
    return {};
  }

  void Finish(Result<void> outcome) final {
    --session_->model_.calls_;
    Complete(outcome ? CheckWanted(Clock::now()) : std::move(outcome));
    session_->BeginNext();
  }

 protected:
  virtual void Started() {}
  virtual void Complete(Result<void> outcome) = 0;

  [[nodiscard]] Tokens& history() const { return session_->history_; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return session_->model_.tokenizer(); }
  [[nodiscard]] size_t context_size() const { return session_->model_.info().context_size; }
  [[nodiscard]] uint32_t input_tokens() const { return input_tokens_; }

 private:
  std::shared_ptr<Session> session_;
  InputOptions input_;
  Patience patience_;
  uint32_t input_tokens_ = 0;
};

class Session::AddContextCall final : public Call {
 public:
  AddContextCall(std::shared_ptr<Session> session, InputOptions input, Patience patience, ContextDone done)
      : Call(std::move(session), std::move(input), std::move(patience)), done_(std::move(done)) {}

  Result<bool> Continue(std::span<const float> /*logits*/) override { return false; }

 private:
  void Complete(Result<void> outcome) override {
    if (outcome) {
      history() = tokens;
      context_length = tokens.size();
    }
    done_(outcome.transform([&] { return input_tokens(); }));
  }

  ContextDone done_;
};

class Session::ExecuteCall final : public Call {
 public:
  ExecuteCall(std::shared_ptr<Session> session, InputOptions options, Patience patience, Responder responder)
      : Call(std::move(session), std::move(options), std::move(patience)),
        responder_(std::move(responder)),
        sampler_(input(), input().ignore_eos ? tokenizer().end_tokens() : std::span<const Token>()),
        stream_(input().stop) {
    generates = true;
  }

  Result<bool> Continue(std::span<const float> logits) override {
    const Token token = PORTENT_TRY(sampler_.Pick(logits));
    if (std::ranges::contains(tokenizer().end_tokens(), token)) return false;
    tokens.push_back(token);
    ++summary_.output_tokens;
    Send(stream_.Add(tokenizer().Piece(token)));
    if (stream_.stopped()) return false;
    if (summary_.output_tokens != input().max_output_tokens && tokens.size() < context_size()) return true;
    summary_.finish_reason = FinishReason::kLength;
    return false;
  }

 private:
  void Started() override { responder_.on_start(); }

  void Send(std::string text) {
    if (text.empty()) return;
    response_ += text;
    responder_.on_response({std::move(text)});
  }

  // The context gets the answer that the caller saw, so without any stop string, and closed as the template does.
  Result<void> Keep() {
    Tokens kept = tokens;
    if (stream_.stopped()) {
      kept.resize(kept.size() - summary_.output_tokens);
      kept.append_range(PORTENT_TRY(tokenizer().Encode(response_)));
    }
    if (!input().messages.empty()) kept.append_range(PORTENT_TRY(EncodeEndOfAnswer(tokenizer())));
    cache_length = context_length = CommonPrefix(kept, tokens);
    history() = std::move(kept);
    return {};
  }

  void Complete(Result<void> outcome) override {
    if (outcome) {
      Send(stream_.Flush());
      if (input().keep) outcome = Keep();
    }
    summary_.input_tokens = input_tokens();
    responder_.on_complete(outcome.transform([&] { return summary_; }));
  }

  Responder responder_;
  Sampler sampler_;
  TextStream stream_;
  std::string response_;
  ResponseSummary summary_;
};

Session::Session(LanguageModel& model) : model_(model) {}
Session::~Session() = default;

Result<void> Session::AddContext(InputOptions input, Patience patience, ContextDone done) {
  PORTENT_TRY(CheckOptions(input));
  return Enqueue(
      std::make_unique<AddContextCall>(shared_from_this(), std::move(input), std::move(patience), std::move(done)));
}

Result<void> Session::Execute(InputOptions input, Patience patience, Responder responder) {
  PORTENT_TRY(CheckOptions(input));
  if (input.ts_interval) {
    return Fail(Code::kRejected, "ts_interval asks for safety scores, but there is no safety classifier");
  }
  return Enqueue(
      std::make_unique<ExecuteCall>(shared_from_this(), std::move(input), std::move(patience), std::move(responder)));
}

bool Session::IsBusy() const {
  const std::lock_guard lock(mutex_);
  return busy_;
}

Result<void> Session::Enqueue(std::unique_ptr<Call> call) {
  if (++model_.calls_ > model_.max_calls_) {
    --model_.calls_;
    return Fail(Code::kBusy, "{} calls are already under way on this model; try again shortly", model_.max_calls_);
  }
  const std::lock_guard lock(mutex_);
  if (std::exchange(busy_, true)) {
    waiting_.push_back(std::move(call));
  } else {
    Begin(std::move(call));
  }
  return {};
}

void Session::BeginNext() {
  const std::lock_guard lock(mutex_);
  busy_ = !waiting_.empty();
  if (!busy_) return;
  Begin(std::move(waiting_.front()));
  waiting_.pop_front();
}

void Session::Begin(std::unique_ptr<Call> call) {
  constexpr size_t kLongText = 32 * kKiB;
  size_t size = call->input().text.size();
  for (const Message& message : call->input().messages) size += message.role.size() + message.content.size();

  Workers& workers = size < kLongText ? model_.short_texts_ : model_.long_texts_;
  workers.Post([&loop = model_.loop_, call = std::move(call)] mutable {
    if (Result<void> prepared = call->Prepare(); !prepared || call->tokens.empty()) {
      return call->Finish(std::move(prepared));
    }
    loop.Submit(std::move(call));
  });
}

}  // namespace portent

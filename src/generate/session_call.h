#pragma once

#include "generate/model_session.h"
#include "generate/prompt.h"

namespace portent {

// What every call on a session does: wait for its turn, get ready on a worker, take steps on the loop, and make way.
class ModelSession::Call : public Job, public std::enable_shared_from_this<Call> {
 public:
  Call(std::shared_ptr<ModelSession> session, InputOptions options, Patience limits)
      : input(std::move(options)),
        patience(std::move(limits)),
        model(session->model_),
        history(session->history_),
        session_(std::move(session)) {}

  // Fills `tokens`, when the calls before this one are over. With none, the call needs no steps.
  virtual Result<void> Prepare() = 0;

  [[nodiscard]] Result<void> CheckWanted(Clock::time_point now) const override {
    if (session_->closed_) {
      return Fail(Code::kCancelled, "the session was deleted, or replaced by a new one on its handle");
    }
    return patience.Check(now);
  }

  // Refuses an input that is far too long for the context by its start alone, since tokenizing all of it takes seconds.
  [[nodiscard]] Result<void> CheckNotVast() const;

  // Sets `tokens` to the input after `context`, and returns the input's count.
  Result<uint32_t> Read(Tokens context, const Tokens& added) {
    context_length = context.size();
    tokens =
        PORTENT_TRY(JoinPrompt(model.tokenizer(), std::move(context), added, generates, model.info().context_size));
    cache_length = tokens.size();
    return static_cast<uint32_t>(added.size());
  }

  // Every call's last act. A call that is no longer wanted fails, however far it got, so `commit` changes nothing then.
  template <class T, class Commit>
  void Complete(const Result<void>& outcome, Commit commit, Done<T>& done) {
    Result<T> result = outcome.and_then([&] { return CheckWanted(Clock::now()); }).transform(commit);
    ticket.reset();
    done(std::move(result));
    if (has_turn) session_->BeginNext();
  }

  const InputOptions input;
  const Patience patience;
  LanguageModel& model;
  Tokens& history;
  Admission::Ticket ticket;
  bool has_turn = false;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_while_waiting;

 private:
  std::shared_ptr<ModelSession> session_;
};

}  // namespace portent

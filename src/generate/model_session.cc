#include "generate/model_session.h"

#include "base/memory_budget.h"
#include "base/text.h"
#include "generate/sampler.h"
#include "generate/session_call.h"

namespace portent {
namespace {

size_t TextSize(const InputOptions& input) {
  size_t size = input.text.size();
  for (const Message& message : input.messages) size += message.content.size();
  return size;
}

}  // namespace

Result<void> ModelSession::Call::CheckNotVast() const {
  constexpr size_t kAmpleBytesPerToken = 24;
  const size_t context = model.info().context_size;
  const size_t sample_size = kAmpleBytesPerToken * context;
  const size_t size = TextSize(input);
  if (size < 2 * sample_size || input.max_tokens > 0U || input.token_offset > 0U) return {};
  std::string sample = input.text.substr(0, sample_size);
  for (const Message& message : input.messages)
    sample += Trimmed(message.content).substr(0, sample_size - sample.size());
  const size_t count = PORTENT_TRY(model.tokenizer().Encode(ToValidUtf8(sample), input.special_tokens)).size();
  if (count <= 2 * context) return {};
  return Fail(Code::kRejected,
              "{} tokens, in the first {} of {} bytes, exceed the model's context of {} tokens; send less", count,
              sample.size(), size, context);
}

// A call that ends in one value.
template <class T>
class ModelSession::ValueCall final : public Call {
 public:
  struct Steps {
    Result<void> (*prepare)(ValueCall&);
    Result<void> (*take_logits)(ValueCall&, std::span<const float>) = nullptr;
    void (*commit)(ValueCall&) = [](ValueCall&) {};
    bool reads_input = false;
  };

  ValueCall(std::shared_ptr<ModelSession> session, InputOptions options, Patience limits, Done<T> done, Steps steps)
      : Call(std::move(session), std::move(options), std::move(limits)), done_(std::move(done)), steps_(steps) {
    generates = steps.take_logits != nullptr;
  }

  Result<void> Prepare() override {
    if (steps_.reads_input) PORTENT_TRY(CheckNotVast());
    added = PORTENT_TRY(EncodeInput(model.tokenizer(), input, {history.empty(), /*awaits_answer=*/false}));
    return steps_.prepare(*this);
  }

  Result<bool> Continue(std::span<const float> logits) override {
    PORTENT_TRY(steps_.take_logits(*this, logits));
    return false;
  }

  void Finish(Result<void> outcome) override {
    const auto commit = [&] {
      steps_.commit(*this);
      return std::move(value);
    };
    Complete(outcome, commit, done_);
  }

  Tokens added;
  T value{};

 private:
  Done<T> done_;
  Steps steps_;
};

ModelSession::ModelSession(LanguageModel& model, std::string_view owner) : model_(model), owner_(owner) {}
ModelSession::~ModelSession() = default;

Result<void> ModelSession::AddContext(InputOptions input, Patience patience, Done<uint32_t> done) {
  using Adding = ValueCall<uint32_t>;
  constexpr Adding::Steps kSteps{.prepare = [](Adding& call) -> Result<void> {
                                   call.value = PORTENT_TRY(call.Read(call.history, call.added));
                                   return {};
                                 },
                                 .commit =
                                     [](Adding& call) {
                                       call.history = call.tokens;
                                       call.context_length = call.tokens.size();
                                     },
                                 .reads_input = true};
  return Enqueue(
      std::make_shared<Adding>(shared_from_this(), std::move(input), std::move(patience), std::move(done), kSteps));
}

Result<void> ModelSession::CountTokens(InputOptions input, Patience patience, Done<uint32_t> done) {
  using Counting = ValueCall<uint32_t>;
  constexpr Counting::Steps kSteps{[](Counting& call) -> Result<void> {
    call.value = static_cast<uint32_t>(call.added.size());
    return {};
  }};
  return Enqueue(
      std::make_shared<Counting>(shared_from_this(), std::move(input), std::move(patience), std::move(done), kSteps));
}

Result<void> ModelSession::Clone(Patience patience, Done<std::shared_ptr<ModelSession>> done) {
  using Cloning = ValueCall<std::shared_ptr<ModelSession>>;
  constexpr Cloning::Steps kSteps{[](Cloning& call) -> Result<void> {
    call.value = std::make_shared<ModelSession>(call.model, call.owner);
    call.value->history_ = call.history;
    return {};
  }};
  return Enqueue(
      std::make_shared<Cloning>(shared_from_this(), InputOptions{}, std::move(patience), std::move(done), kSteps));
}

Result<void> ModelSession::Score(InputOptions input, Patience patience, Done<float> done) {
  using Scoring = ValueCall<float>;
  constexpr Scoring::Steps kSteps{.prepare = [](Scoring& call) -> Result<void> {
                                    if (call.added.empty() || !call.input.messages.empty()) {
                                      return Fail(Code::kRejected, "give a text to score");
                                    }
                                    const Tokens context = call.input.ignore_context ? Tokens{} : call.history;
                                    if (context.empty() && !call.model.tokenizer().start_token()) {
                                      return Fail(Code::kRejected,
                                                  "this model needs a context to score a text against; add one first");
                                    }
                                    PORTENT_TRY(call.Read(context, {}));
                                    return {};
                                  },
                                  .take_logits = [](Scoring& call, std::span<const float> logits) -> Result<void> {
                                    call.value = PORTENT_TRY(Probability(logits, call.added.front()));
                                    return {};
                                  }};
  return Enqueue(
      std::make_shared<Scoring>(shared_from_this(), std::move(input), std::move(patience), std::move(done), kSteps));
}

bool ModelSession::IsBusy() const {
  const std::lock_guard lock(mutex_);
  return busy_;
}

Result<void> ModelSession::Enqueue(std::shared_ptr<Call> call) {
  const Limits& limits = model_.limits();
  PORTENT_TRY(CheckOptions(call->input, limits));
  call->ticket = model_.admission_.Enter(call->patience.stop, Clock::now());
  if (!call->ticket) {
    return Fail(Code::kBusy, "{} calls are already under way on this model{}; try again shortly",
                model_.calls_under_way(), model_.admission_.Remark());
  }
  ++model_.calls_ever_;
  call->owner = owner_;
  const std::lock_guard lock(mutex_);
  if (std::exchange(busy_, true)) {
    call->on_stop_while_waiting.emplace(call->patience.stop, [this] {
      model_.short_texts_.Post([self = shared_from_this()] { self->DropCancelled(); });
    });
    waiting_.push_back(std::move(call));
  } else {
    Begin(std::move(call));
  }
  return {};
}

// A call that is cancelled doesn't wait for its turn to say so.
void ModelSession::DropCancelled() {
  std::vector<std::shared_ptr<Call>> cancelled;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(waiting_, [&](const auto& call) {
      return call->patience.stop.stop_requested() && cancelled.emplace_back(call);
    });
  }
  for (const auto& call : cancelled) call->Finish(call->patience.Check());
}

void ModelSession::BeginNext() {
  const std::lock_guard lock(mutex_);
  busy_ = !waiting_.empty();
  if (!busy_) return;
  Begin(std::move(waiting_.front()));
  waiting_.pop_front();
}

void ModelSession::Begin(std::shared_ptr<Call> call) {
  constexpr size_t kTurnBytes = 64;  // Roughly what a template adds.
  constexpr size_t kLongText = 32 * kKiB;
  call->has_turn = true;
  call->on_stop_while_waiting.reset();
  const size_t size = TextSize(call->input) + kTurnBytes * call->input.messages.size() + GrammarSize(call->input);

  Workers& workers = size < kLongText ? model_.short_texts_ : model_.long_texts_;
  workers.Post([&loop = model_.loop_, call = std::move(call)] mutable {
    Result<void> prepared = call->CheckWanted(Clock::now()).and_then([&] {
      return WithinBudget(Stage::kDecoding, [&] { return call->Prepare(); });
    });
    if (!prepared || call->tokens.empty()) return call->Finish(std::move(prepared));
    loop.Submit(std::move(call));
  });
}

std::shared_ptr<ModelSession> ModelHandle::StartSession(std::string_view owner) {
  auto session = std::make_shared<ModelSession>(*model_, owner);
  if (const auto previous = latest_.exchange(session).lock()) previous->Close();
  return session;
}

}  // namespace portent

#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "generate/language_model.h"
#include "portent/input_options.h"

namespace portent {

// A history of tokens on one model, and the calls waiting to use it, which run in the order made.
//
// Threading: call anything from any thread. Callbacks run on the model's threads, never inside the call, and must not
//   block. If a call returns an error they never run; otherwise the one for completion runs exactly once, and last.
// Ownership: a call keeps its session alive.
class Session : public std::enable_shared_from_this<Session> {
 public:
  using ContextDone = std::move_only_function<void(Result<uint32_t> tokens_processed)>;

  struct Responder {
    std::move_only_function<void()> on_start;  // The input is good, and about to be read.
    std::move_only_function<void(ResponseChunk)> on_response;
    std::move_only_function<void(Result<ResponseSummary>)> on_complete;
  };

  explicit Session(LanguageModel& model);
  ~Session();

  // Adds to the context, all or nothing.
  [[nodiscard]] Result<void> AddContext(InputOptions input, Patience patience, ContextDone done);

  // Answers the input on top of the context, which stays as it is unless the input says to keep the turn.
  [[nodiscard]] Result<void> Execute(InputOptions input, Patience patience, Responder responder);

  // Cancels every call, now and to come.
  void Close() { closed_ = true; }

  [[nodiscard]] bool IsBusy() const;

 private:
  class Call;
  class AddContextCall;
  class ExecuteCall;

  Result<void> Enqueue(std::unique_ptr<Call> call);
  void Begin(std::unique_ptr<Call> call);
  void BeginNext();

  LanguageModel& model_;
  std::atomic<bool> closed_ = false;
  Tokens history_;  // Only the call under way touches it.

  mutable std::mutex mutex_;
  bool busy_ = false;
  std::deque<std::unique_ptr<Call>> waiting_;
};

}  // namespace portent

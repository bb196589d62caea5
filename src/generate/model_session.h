#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "generate/language_model.h"
#include "portent/input_options.h"

namespace portent {

// A history of tokens on one model, and the calls waiting to use it, which run in the order made. HTTP, the library
// and the OpenAI routes are each a thin layer over this.
//
// Threading: call anything from any thread. Callbacks run on the model's threads, never inside the call, and must not
//   block. If a call returns an error they never run; otherwise the one for completion runs exactly once, and last.
// Ownership: a call keeps its session alive.
class ModelSession : public std::enable_shared_from_this<ModelSession> {
 public:
  template <class T>
  using Done = std::move_only_function<void(Result<T>)>;

  struct Responder {
    std::move_only_function<void()> on_start = [] {};  // The input is good, and about to be read.
    std::move_only_function<void(ResponseChunk)> on_response = [](const ResponseChunk&) {};
    Done<ResponseSummary> on_complete;
    std::move_only_function<bool() const> is_backed_up = [] { return false; };  // While it is, the response pauses.
    bool streams = true;  // The caller sees each chunk as it comes.
  };

  // Sessions of one `owner` share cached prefixes.
  explicit ModelSession(LanguageModel& model, std::string_view owner = "");
  ~ModelSession();

  // Adds to the context, all or nothing, and reports how many tokens that was.
  [[nodiscard]] Result<void> AddContext(InputOptions input, Patience patience, Done<uint32_t> done);

  // Answers the input on top of the context, which stays as it is unless the input says to keep the turn.
  [[nodiscard]] Result<void> Execute(InputOptions input, Patience patience, Responder responder);

  [[nodiscard]] Result<void> Clone(Patience patience, Done<std::shared_ptr<ModelSession>> done);

  // How many tokens AddContext would report.
  [[nodiscard]] Result<void> CountTokens(InputOptions input, Patience patience, Done<uint32_t> done);

  // The probability that the input's first token follows the context.
  [[nodiscard]] Result<void> Score(InputOptions input, Patience patience, Done<float> done);

  // Cancels every call, now and to come.
  void Close() { closed_ = true; }

  [[nodiscard]] bool IsBusy() const;

 private:
  class Call;
  template <class T>
  class ValueCall;
  class ExecuteCall;

  Result<void> Enqueue(std::shared_ptr<Call> call);
  void Begin(std::shared_ptr<Call> call);
  void BeginNext();
  void DropCancelled();

  LanguageModel& model_;
  const std::string owner_;
  std::atomic<bool> closed_ = false;
  Tokens history_;  // Only the call under way touches it.

  mutable std::mutex mutex_;
  bool busy_ = false;
  std::deque<std::shared_ptr<Call>> waiting_;
};

// The specification's OnDeviceModel: starting a session on it cancels the one started before. Any thread may use it.
class ModelHandle {
 public:
  explicit ModelHandle(std::shared_ptr<LanguageModel> model) : model_(std::move(model)) {}

  [[nodiscard]] const std::shared_ptr<LanguageModel>& model() const { return model_; }

  std::shared_ptr<ModelSession> StartSession(std::string_view owner = "");

  [[nodiscard]] bool IsBusy() const { return !latest_.load().expired(); }

 private:
  const std::shared_ptr<LanguageModel> model_;
  std::atomic<std::weak_ptr<ModelSession>> latest_;
};

// Makes a call that takes a ModelSession::Done<T>, and waits for what it gives.
template <class T, class Start>
Result<T> Await(Start start) {
  std::promise<Result<T>> promise;
  std::future<Result<T>> result = promise.get_future();
  PORTENT_TRY(start([promise = std::move(promise)](Result<T> value) mutable { promise.set_value(std::move(value)); }));
  return result.get();
}

}  // namespace portent

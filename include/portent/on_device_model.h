#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "portent/device.h"
#include "portent/error.h"
#include "portent/input_options.h"
#include "portent/model_options.h"

// Chromium's on-device model interface, over a GGUF file in this process. Any thread may use any of it.
namespace portent {

class LanguageModel;
class ModelHandle;
class ModelSession;

// Each call has a thread of its own for these callbacks, so one that takes its time pauses only its own response.
// The last to run is either OnComplete or OnError.
class StreamingResponder {
 public:
  virtual ~StreamingResponder() = default;
  virtual void OnResponse(ResponseChunk chunk) = 0;
  virtual void OnComplete(ResponseSummary summary) = 0;
  virtual void OnError(Error /*error*/) {}  // NOLINT(performance-unnecessary-value-param): an override may keep it.
};

class ContextClient {
 public:
  virtual ~ContextClient() = default;
  virtual void OnComplete(uint32_t tokens_processed) = 0;
  virtual void OnError(Error /*error*/) {}  // NOLINT(performance-unnecessary-value-param)
};

// A call under way. Dropping it cancels the call, as closing a pipe does in Chromium, and no callback starts after
// that. It may be dropped inside a callback; anywhere else, dropping it waits for a callback that is running.
class [[nodiscard("dropping a PendingCall cancels it")]] PendingCall {
 public:
  PendingCall(PendingCall&& other) noexcept;
  PendingCall& operator=(PendingCall other) noexcept;
  ~PendingCall();

  // Waits until the last callback has returned, and says how the call ended. Not for use inside a callback.
  [[nodiscard]] Result<void> Wait() const;
  // Returns whether it has ended.
  [[nodiscard]] bool WaitFor(std::chrono::milliseconds time) const;

 private:
  friend class Session;
  class Delivery;
  explicit PendingCall(std::shared_ptr<Delivery> delivery);

  std::shared_ptr<Delivery> delivery_;
};

// A context, and the calls on it, which run in the order made. Dropping it cancels them.
class Session {
 public:
  Session(Session&& other) noexcept = default;
  Session& operator=(Session other) noexcept;
  ~Session();

  // The client or responder must outlive the PendingCall.
  PendingCall AddContext(InputOptions input, ContextClient* client = nullptr);
  PendingCall Execute(InputOptions input, StreamingResponder& responder);

  // These wait for their turn.
  Result<Session> Clone();
  Result<uint32_t> CountTokens(InputOptions input);
  Result<float> Score(InputOptions input);  // The probability that the input's first token follows the context.

 private:
  friend class OnDeviceModel;
  Session(std::shared_ptr<LanguageModel> model, std::shared_ptr<ModelSession> session);

  std::shared_ptr<LanguageModel> model_;
  std::shared_ptr<ModelSession> session_;
};

// A handle on a loaded model. Its sessions and calls keep the model loaded.
class OnDeviceModel {
 public:
  // `model` is a GGUF file, its folder, or the name that it was pulled under.
  static Result<OnDeviceModel> Load(const std::filesystem::path& model, const ModelOptions& options = {});

  // Cancels the session that this handle started before.
  Session StartSession();

  // Another handle on the same weights and cache, whose sessions run beside this one's.
  [[nodiscard]] OnDeviceModel NewHandle() const;

  // What each of `ts_scores` stands for. Empty if there is no safety classifier.
  [[nodiscard]] std::vector<std::string> SafetyCategories() const;

 private:
  explicit OnDeviceModel(std::shared_ptr<LanguageModel> model);

  std::shared_ptr<ModelHandle> handle_;
};

// Empty for a failure that the specification has no value for, such as a corrupt file.
std::optional<LoadModelResult> ToLoadModelResult(const Result<OnDeviceModel>& loaded);

// Loads the model and times it, or recalls an earlier measurement of it on this machine.
DevicePerformance GetEstimatedPerformance(const std::filesystem::path& model, const ModelOptions& options = {});

}  // namespace portent

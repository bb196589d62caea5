#pragma once

#include "catalog/catalog.h"
#include "generate/session.h"
#include "service/registry.h"

namespace portent {

struct ModelName {
  std::string_view project;  // Empty for the served project.
  std::string_view model;
  std::string_view version;  // Empty for the default.
};

enum class TensorFormat { kCloudMlV1Beta1, kCloudMlV1, kEdge };

// Each operation, once, whichever transport asks: find the model, decode, admit, run and encode.
//
// Threading: call anything from any thread; nothing waits for a model. Callbacks may run on any thread, and must not
//   block. A stop request ends the work behind a call, which then completes with kCancelled.
class Service {
 public:
  using Reply = std::move_only_function<void(Result<Bytes>)>;

  Service(const Catalog& catalog, std::string project, const Limits& limits, size_t threads);

  [[nodiscard]] bool IsReady() const { return catalog_.loaded(); }
  [[nodiscard]] const Limits& limits() const { return limits_; }

  // `reply` runs exactly once, perhaps before this returns.
  void Predict(const ModelName& name, TensorFormat format, Bytes body, std::stop_token stop, Reply reply);

  // Returns a handle on a language model. Starting a session on it ends the previous one started there.
  Result<std::string> LoadHandle(const ModelName& name);
  Result<std::string> StartSession(const ModelName& name, const std::optional<std::string>& handle_id);
  Result<void> DeleteSession(std::string_view id);

  // As on Session.
  Result<void> AddContext(std::string_view id, InputOptions input, std::stop_token stop, Session::ContextDone done);
  Result<void> Execute(std::string_view id, InputOptions input, std::stop_token stop, Session::Responder responder);

 private:
  struct Handle {
    std::shared_ptr<LanguageModel> model;
    std::mutex mutex;
    std::string session_id;
    std::weak_ptr<Session> session;

    bool IsBusy();
  };
  struct Prediction;

  template <class Kind>
  Result<std::shared_ptr<Kind>> Find(const ModelName& name) const;
  void DecodeAndSubmit(std::unique_ptr<Prediction> prediction, const Bytes& body);

  const Catalog& catalog_;
  const std::string project_;
  const Limits limits_;
  Registry<std::shared_ptr<Session>> sessions_;
  Registry<std::shared_ptr<Handle>> handles_;
  Workers codecs_;  // Large bodies are read and written here, to keep the network's and the models' threads free.
};

}  // namespace portent

#pragma once

#include "catalog/catalog.h"
#include "generate/model_session.h"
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

  struct Options {
    std::string project;
    Limits limits;

    std::filesystem::path state;
  };

  Service(const Catalog& catalog, Options options);

  [[nodiscard]] bool IsReady() const { return catalog_.loaded(); }
  [[nodiscard]] const Limits& limits() const { return limits_; }

  // `reply` runs exactly once, perhaps before this returns.
  void Predict(const ModelName& name, TensorFormat format, Bytes body, std::stop_token stop, Reply reply);

  [[nodiscard]] std::vector<std::string> LanguageModelNames() const { return catalog_.Names(ModelKind::kLanguage); }

  // Starting a session on a handle ends the previous one started there.
  struct LoadedHandle {
    std::string id;
    std::vector<std::string> safety_categories;
  };
  Result<LoadedHandle> LoadHandle(const ModelName& name);
  Result<std::string> StartSession(const ModelName& name, const std::optional<std::string>& handle_id);
  Result<void> DeleteSession(std::string_view id);

  // These keep the promises of ModelSession.
  template <class Callbacks>
  using SessionMethod = Result<void> (ModelSession::*)(InputOptions, Patience, Callbacks);
  template <class Callbacks>
  Result<void> CallSession(std::string_view id, SessionMethod<Callbacks> method, InputOptions input,
                           std::stop_token stop, Callbacks callbacks) {
    const auto session = PORTENT_TRY(sessions_.Use(id));
    return ((*session).*method)(std::move(input), TextPatience(std::move(stop)), std::move(callbacks));
  }
  Result<void> Clone(std::string_view id, std::stop_token stop, ModelSession::Done<std::string> done);
  // On a session of its own, which lasts for the one call.
  Result<void> ExecuteOnce(const ModelName& name, InputOptions input, std::stop_token stop,
                           ModelSession::Responder responder);

  // By the largest language model that is loaded.
  void EstimatePerformance(std::stop_token stop, ModelSession::Done<DevicePerformance> done);

 private:
  struct Handle : ModelHandle {
    using ModelHandle::ModelHandle;
    std::mutex mutex;
    std::string session_id;
  };
  struct Prediction;

  template <class Kind>
  Result<std::shared_ptr<Kind>> Find(const ModelName& name) const;
  [[nodiscard]] Patience TextPatience(std::stop_token stop) const {
    return {Clock::now() + limits_.text_timeout, std::move(stop)};
  }
  void DecodeAndSubmit(std::unique_ptr<Prediction> prediction, const Bytes& body);

  const Catalog& catalog_;
  const std::string project_;
  const Limits limits_;
  const std::filesystem::path state_;
  Registry<std::shared_ptr<ModelSession>> sessions_;
  Registry<std::shared_ptr<Handle>> handles_;
  Workers measurer_{1};
};

}  // namespace portent

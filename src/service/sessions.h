#pragma once

#include "catalog/catalog.h"
#include "generate/model_session.h"
#include "service/registry.h"
#include "service/visit.h"

namespace portent {

// The sessions and handles that callers know by id. Each belongs to the key that made it, and pins the version that it
// started on.
//
// Threading: call anything from any thread; nothing waits for a model. The callback for completion runs exactly once,
//   on any thread and perhaps before the call returns, and must not block.
class Sessions {
 public:
  template <class T>
  using Done = ModelSession::Done<T>;

  template <class Callbacks>
  using Method = Result<void> (Sessions::*)(Visit&, std::string_view, InputOptions, Callbacks);

  struct LoadedHandle {
    std::string id;
    std::vector<std::string> safety_categories;
  };

  Sessions(Catalog& catalog, std::filesystem::path state, const std::string& id_prefix);

  void LoadHandle(const Visit& visit, Done<LoadedHandle> done);
  // Starting a session on a handle ends the previous one started there.
  void Start(const Visit& visit, const std::optional<std::string>& handle_id, Done<std::string> done);
  Result<void> Delete(const Visit& visit, std::string_view id);

  // These keep the promises of ModelSession: if one returns an error, its callbacks never run.
  Result<void> AddContext(Visit& visit, std::string_view id, InputOptions input, Done<uint32_t> done);
  Result<void> CountTokens(Visit& visit, std::string_view id, InputOptions input, Done<uint32_t> done);
  Result<void> Score(Visit& visit, std::string_view id, InputOptions input, Done<float> done);
  Result<void> Execute(Visit& visit, std::string_view id, InputOptions input, ModelSession::Responder responder);
  Result<void> Clone(Visit& visit, std::string_view id, Done<std::string> done);

  // On a session of its own, which lasts for the one call.
  void ExecuteOnce(const Visit& visit, InputOptions input, ModelSession::Responder responder);

  // By the project's largest language model.
  void EstimatePerformance(const Visit& visit, Done<DevicePerformance> done);

  // Lets go of those that have gone unused, and so of their models.
  void Expire();

 private:
  struct Session {
    Pin pin;
    std::shared_ptr<ModelSession> calls;

    [[nodiscard]] bool IsBusy() const { return calls->IsBusy(); }
  };
  struct Handle {
    Pin pin;
    ModelHandle model;
    std::mutex mutex;
    std::string session_id;

    explicit Handle(Pin pinned) : pin(std::move(pinned)), model(std::get<std::shared_ptr<LanguageModel>>(pin->model)) {}
    [[nodiscard]] bool IsBusy() const { return model.IsBusy(); }
  };

  Result<std::shared_ptr<Session>> Use(Visit& visit, std::string_view id);
  Result<std::string> StartOnHandle(const Visit& visit, std::string_view handle_id);
  [[nodiscard]] Patience PatienceOf(const Visit& visit) const {
    return {visit.start + catalog_.limits().text_timeout, visit.stop};
  }

  Catalog& catalog_;
  const std::filesystem::path state_;
  Registry<std::shared_ptr<Session>> sessions_;
  Registry<std::shared_ptr<Handle>> handles_;
  Workers measurer_{1};
};

}  // namespace portent

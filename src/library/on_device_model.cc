#include "portent/on_device_model.h"

#include "base/folders.h"
#include "catalog/performance.h"
#include "generate/model_session.h"
#include "library/delivery.h"
#include "library/load_options.h"

namespace portent {
namespace {

Result<std::shared_ptr<LanguageModel>> LoadWith(const std::filesystem::path& model, const ModelOptions& given) {
  return LoadLanguageModel(model, PORTENT_TRY(ToLoadOptions(given)));
}

// Ends a call with the listener's OnComplete or OnError.
template <class T, class Delivery, class Listener>
auto Completion(std::shared_ptr<Delivery> delivery, Listener* listener) {
  return [delivery = std::move(delivery), listener](const Result<T>& result) {
    delivery->PostLast(result.transform([](const T&) {}), [result, listener] {
      if (listener != nullptr) result ? listener->OnComplete(*result) : listener->OnError(result.error());
    });
  };
}

}  // namespace

Session::Session(std::shared_ptr<LanguageModel> model, std::shared_ptr<ModelSession> session)
    : model_(std::move(model)), session_(std::move(session)) {}

Session& Session::operator=(Session other) noexcept {
  std::swap(model_, other.model_);
  std::swap(session_, other.session_);
  return *this;
}

Session::~Session() {
  if (session_) session_->Close();
}

PendingCall Session::AddContext(InputOptions input, ContextClient* client) {
  const auto delivery = PendingCall::Delivery::Start(model_);
  const auto complete = Completion<uint32_t>(delivery, client);
  const Result<void> queued = session_->AddContext(std::move(input), {.stop = delivery->stop()}, complete);
  if (!queued) complete(std::unexpected(queued.error()));
  return PendingCall(delivery);
}

PendingCall Session::Execute(InputOptions input, StreamingResponder& responder) {
  const auto delivery = PendingCall::Delivery::Start(model_);
  const auto complete = Completion<ResponseSummary>(delivery, &responder);
  const auto respond = [delivery, &responder](ResponseChunk chunk) {
    delivery->Post([&responder, chunk = std::move(chunk)] mutable { responder.OnResponse(std::move(chunk)); });
  };
  const Result<void> queued = session_->Execute(
      std::move(input), {.stop = delivery->stop()},
      {.on_response = respond, .on_complete = complete, .is_backed_up = [delivery] { return delivery->IsBackedUp(); }});
  if (!queued) complete(std::unexpected(queued.error()));
  return PendingCall(delivery);
}

Result<Session> Session::Clone() {
  return Session(model_, PORTENT_TRY(Await<std::shared_ptr<ModelSession>>(
                             [&](auto done) { return session_->Clone({}, std::move(done)); })));
}

Result<uint32_t> Session::CountTokens(InputOptions input) {
  return Await<uint32_t>([&](auto done) { return session_->CountTokens(std::move(input), {}, std::move(done)); });
}

Result<float> Session::Score(InputOptions input) {
  return Await<float>([&](auto done) { return session_->Score(std::move(input), {}, std::move(done)); });
}

OnDeviceModel::OnDeviceModel(std::shared_ptr<LanguageModel> model)
    : handle_(std::make_shared<ModelHandle>(std::move(model))) {}

Result<OnDeviceModel> OnDeviceModel::Load(const std::filesystem::path& model, const ModelOptions& options) {
  return OnDeviceModel(PORTENT_TRY(LoadWith(model, options)));
}

Session OnDeviceModel::StartSession() { return {handle_->model(), handle_->StartSession()}; }
OnDeviceModel OnDeviceModel::NewHandle() const { return OnDeviceModel(handle_->model()); }
std::vector<std::string> OnDeviceModel::SafetyCategories() const { return handle_->model()->SafetyCategories(); }

std::optional<LoadModelResult> ToLoadModelResult(const Result<OnDeviceModel>& loaded) {
  return loaded ? LoadModelResult::kSuccess : ToLoadModelResult(loaded.error());
}

DevicePerformance GetEstimatedPerformance(const std::filesystem::path& model, const ModelOptions& options) {
  const auto loaded = LoadWith(model, options);
  return loaded ? RecallOrMeasurePerformance(**loaded, DefaultStateFolder()) : Unmeasured(loaded.error());
}

}  // namespace portent

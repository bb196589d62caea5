#include "service/sessions.h"

#include "catalog/performance.h"

namespace portent {
namespace {

// Keeps the model in memory until the call is over, and counts the call. `tally(metrics, value)` counts a success.
template <class T, class Tally>
ModelSession::Done<T> Counted(Pin pin, Clock::time_point start, ModelSession::Done<T> done, Tally tally) {
  return [pin = std::move(pin), start, done = std::move(done), tally](Result<T> result) mutable {
    if (pin->metrics) pin->metrics->CountRequest(result.has_value(), start);
    if (pin->metrics && result) tally(*pin->metrics, *result);
    done(std::move(result));
  };
}

constexpr auto kNoTally = [](ModelMetrics& /*metrics*/, const auto& /*value*/) {};

ModelSession::Responder Counted(const Pin& pin, Clock::time_point start, ModelSession::Responder responder) {
  responder.on_response = [metrics = pin->metrics, start,
                           respond = std::move(responder.on_response)](ResponseChunk chunk) mutable {
    if (metrics) std::exchange(metrics, nullptr)->first_token.Add(Clock::now() - start);
    respond(std::move(chunk));
  };
  responder.on_complete =
      Counted(pin, start, std::move(responder.on_complete), [](ModelMetrics& metrics, const ResponseSummary& summary) {
        metrics.prompt_tokens.Increment(summary.context_tokens + summary.input_tokens);
        metrics.cached_tokens.Increment(summary.cached_tokens);
        metrics.output_tokens.Increment(summary.output_tokens);
      });
  return responder;
}

}  // namespace

Sessions::Sessions(Catalog& catalog, std::filesystem::path state, const std::string& id_prefix)
    : catalog_(catalog),
      state_(std::move(state)),
      sessions_("session", catalog.limits().max_sessions, catalog.limits().session_idle_timeout, id_prefix),
      handles_("handle", catalog.limits().max_sessions, catalog.limits().session_idle_timeout, id_prefix) {}

void Sessions::LoadHandle(const Visit& visit, Done<LoadedHandle> done) {
  catalog_.Acquire(visit.name, ModelKind::kLanguage, visit.start,
                   [this, visit, done = std::move(done)](const Result<Pin>& pin) mutable {
                     done(pin.and_then([&](const Pin& pinned) -> Result<LoadedHandle> {
                       PORTENT_TRY(PatienceOf(visit).Check());
                       std::string id = PORTENT_TRY(handles_.Add(std::make_shared<Handle>(pinned), visit.key_id()));
                       return LoadedHandle{std::move(id), pinned->language().SafetyCategories()};
                     }));
                   });
}

void Sessions::Start(const Visit& visit, const std::optional<std::string>& handle_id, Done<std::string> done) {
  if (handle_id) return done(StartOnHandle(visit, *handle_id));
  catalog_.Acquire(visit.name, ModelKind::kLanguage, visit.start,
                   [this, visit, done = std::move(done)](const Result<Pin>& pin) mutable {
                     done(pin.and_then([&](const Pin& pinned) -> Result<std::string> {
                       PORTENT_TRY(PatienceOf(visit).Check());
                       return sessions_.Add(std::make_shared<Session>(pinned, std::make_shared<ModelSession>(
                                                                                  pinned->language(), visit.key_id())),
                                            visit.key_id());
                     }));
                   });
}

Result<std::string> Sessions::StartOnHandle(const Visit& visit, std::string_view handle_id) {
  const auto handle = PORTENT_TRY(handles_.Use(handle_id, visit.key_id()));
  const ModelName& held = handle->pin->name;
  if (visit.name != held && visit.name != held.WithVersion("")) {
    return Fail(Code::kInvalid, "that handle is not on the {}", visit.name);
  }
  const std::lock_guard lock(handle->mutex);
  std::ignore = sessions_.Remove(handle->session_id, visit.key_id());  // It may be gone already.
  handle->session_id = PORTENT_TRY(sessions_.Add(
      std::make_shared<Session>(handle->pin, handle->model.StartSession(visit.key_id())), visit.key_id()));
  return handle->session_id;
}

Result<void> Sessions::Delete(const Visit& visit, std::string_view id) {
  PORTENT_TRY(sessions_.Remove(id, visit.key_id()))->calls->Close();
  return {};
}

Result<std::shared_ptr<Sessions::Session>> Sessions::Use(Visit& visit, std::string_view id) {
  auto session = PORTENT_TRY(sessions_.Use(id, visit.key_id()));
  visit.name = session->pin->name;
  return session;
}

Result<void> Sessions::AddContext(Visit& visit, std::string_view id, InputOptions input, Done<uint32_t> done) {
  const auto session = PORTENT_TRY(Use(visit, id));
  const auto tally = [](ModelMetrics& metrics, uint32_t tokens) { metrics.context_tokens.Increment(tokens); };
  return session->calls->AddContext(std::move(input), PatienceOf(visit),
                                    Counted(session->pin, visit.start, std::move(done), tally));
}

Result<void> Sessions::CountTokens(Visit& visit, std::string_view id, InputOptions input, Done<uint32_t> done) {
  const auto session = PORTENT_TRY(Use(visit, id));
  return session->calls->CountTokens(std::move(input), PatienceOf(visit),
                                     Counted(session->pin, visit.start, std::move(done), kNoTally));
}

Result<void> Sessions::Score(Visit& visit, std::string_view id, InputOptions input, Done<float> done) {
  const auto session = PORTENT_TRY(Use(visit, id));
  return session->calls->Score(std::move(input), PatienceOf(visit),
                               Counted(session->pin, visit.start, std::move(done), kNoTally));
}

Result<void> Sessions::Execute(Visit& visit, std::string_view id, InputOptions input,
                               ModelSession::Responder responder) {
  const auto session = PORTENT_TRY(Use(visit, id));
  return session->calls->Execute(std::move(input), PatienceOf(visit),
                                 Counted(session->pin, visit.start, std::move(responder)));
}

Result<void> Sessions::Clone(Visit& visit, std::string_view id, Done<std::string> done) {
  const auto session = PORTENT_TRY(Use(visit, id));
  return session->calls->Clone(PatienceOf(visit), [this, pin = session->pin, owner = std::string(visit.key_id()),
                                                   done = std::move(done)](const auto& clone) mutable {
    done(clone.and_then([&](const std::shared_ptr<ModelSession>& calls) {
      return sessions_.Add(std::make_shared<Session>(pin, calls), owner);
    }));
  });
}

void Sessions::ExecuteOnce(const Visit& visit, InputOptions input, ModelSession::Responder responder) {
  // Shared, since a refusal has to be reported after the responder has been given away.
  const auto complete = std::make_shared<Done<ResponseSummary>>(std::move(responder.on_complete));
  responder.on_complete = [complete](Result<ResponseSummary> summary) { (*complete)(std::move(summary)); };
  catalog_.Acquire(
      visit.name, ModelKind::kLanguage, visit.start,
      [start = visit.start, owner = std::string(visit.key_id()), patience = PatienceOf(visit), input = std::move(input),
       responder = std::move(responder), complete](const Result<Pin>& pin) mutable {
        const Result<void> queued = pin.and_then([&](const Pin& pinned) {
          return std::make_shared<ModelSession>(pinned->language(), owner)
              ->Execute(std::move(input), patience, Counted(pinned, start, std::move(responder)));
        });
        if (!queued) (*complete)(std::unexpected(queued.error()));
      });
}

void Sessions::EstimatePerformance(const Visit& visit, Done<DevicePerformance> done) {
  if (!catalog_.started()) return done(Fail(Code::kUnavailable, "the models are still loading; try again shortly"));
  std::optional<std::tuple<bool, int64_t, ModelName>> largest;  // Of those that serve, if any does.
  for (const ModelStatus& model : catalog_.List(visit.name.project)) {
    const VersionStatus* version = model.Find("");
    if (version == nullptr || !version->Is(ModelKind::kLanguage)) continue;
    largest = std::max(largest,
                       std::optional(std::tuple(model.Serves(*version), MarkOf(version->file->path).size, model.name)));
  }
  if (!largest) return done(Unmeasured({Code::kNotFound, "no language model is served, so there is none to time"}));
  catalog_.Acquire(
      std::get<ModelName>(*largest), ModelKind::kLanguage, visit.start,
      [this, patience = PatienceOf(visit), done = std::move(done)](Result<Pin> pin) mutable {
        measurer_.Post([this, pin = std::move(pin), patience, done = std::move(done)] mutable {
          done(pin ? RecallOrMeasurePerformance((*pin)->language(), state_, patience) : Unmeasured(pin.error()));
        });
      });
}

void Sessions::Expire() {
  sessions_.Expire();
  handles_.Expire();
}

}  // namespace portent

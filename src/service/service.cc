#include "service/service.h"

#include "catalog/performance.h"
#include "formats/cloud_ml.h"
#include "formats/edge.h"

namespace portent {
namespace {

// Below these, a codec takes about as long as the hand-over to another thread.
constexpr size_t kLargeBody = 64 * kKiB;
constexpr size_t kLargeReplyElements = 8192;

template <class Work>
auto WithinMemory(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Fail(Code::kBusy, "there is not enough memory for this request now; send less, or try again shortly");
  }
}

}  // namespace

struct Service::Prediction {
  Reply reply;  // Freed last: a server may shut down after that, and must then be the one to free the model.
  std::shared_ptr<Predictor> model;
  TensorFormat format;
  Patience patience;
  EdgeReplyStyle edge_style{};

  Result<Batches> Decode(const Bytes& body, const Limits& limits) {
    PORTENT_TRY(patience.Check());
    if (format != TensorFormat::kEdge) return DecodeInstances(body, model->signature(), limits);
    EdgeRequest request = PORTENT_TRY(DecodeEdgeRequest(body, model->signature(), limits));
    edge_style = request.reply;
    Batches batches(1);
    batches[0].tensors = std::move(request.inputs);
    return batches;
  }

  void Answer(const Batches& outputs) {
    reply(WithinMemory([&] -> Result<Bytes> {
      if (format == TensorFormat::kEdge) return EncodeEdgeReply(outputs[0].tensors, model->signature(), edge_style);
      return EncodePredictions(outputs, model->signature(), format == TensorFormat::kCloudMlV1Beta1 ? "b" : "b64");
    }));
  }
};

Service::Service(const Catalog& catalog, Options options)
    : catalog_(catalog),
      project_(std::move(options.project)),
      limits_(options.limits),
      state_(std::move(options.state)),
      sessions_("session", limits_.max_sessions, limits_.session_idle_timeout),
      handles_("handle", limits_.max_sessions, limits_.session_idle_timeout) {}

template <class Kind>
Result<std::shared_ptr<Kind>> Service::Find(const ModelName& name) const {
  if (!name.project.empty() && name.project != project_) {
    return Fail(Code::kNotFound, "there is no project {}; the one served is {}", Quoted(name.project),
                Quoted(project_));
  }
  Model model = PORTENT_TRY(catalog_.Find(name.model, name.version));
  if (auto* wanted = std::get_if<std::shared_ptr<Kind>>(&model)) return std::move(*wanted);
  return Fail(Code::kInvalid, "{} is {}", Quoted(name.model),
              std::is_same_v<Kind, Predictor> ? "a language model; start a session on it"
                                              : "a tensor model; use :predict or :infer");
}

void Service::Predict(const ModelName& name, TensorFormat format, Bytes body, std::stop_token stop, Reply reply) {
  auto model = Find<Predictor>(name);
  if (!model) return reply(std::unexpected(std::move(model).error()));
  auto prediction = std::make_unique<Prediction>(std::move(reply), *model, format,
                                                 Patience{Clock::now() + limits_.predict_timeout, std::move(stop)});
  if (body.size() < kLargeBody) return DecodeAndSubmit(std::move(prediction), body);
  (*model)->codecs().Post([this, prediction = std::move(prediction), body = std::move(body)] mutable {
    DecodeAndSubmit(std::move(prediction), body);
  });
}

void Service::DecodeAndSubmit(std::unique_ptr<Prediction> prediction, const Bytes& body) {
  Prediction& call = *prediction;
  Result<Batches> inputs = WithinMemory([&] { return call.Decode(body, limits_); });
  if (!inputs) return call.reply(std::unexpected(std::move(inputs).error()));

  Predictor::Done done = [this, prediction = std::move(prediction)](Result<Batches> outputs) mutable {
    if (!outputs) return prediction->reply(std::unexpected(std::move(outputs).error()));
    size_t elements = 0;
    for (const Batch& batch : *outputs) elements += CountElements(batch.tensors);
    if (elements < kLargeReplyElements) return prediction->Answer(*outputs);
    if (elements > limits_.max_elements) {
      return prediction->reply(Fail(Code::kTooLarge, "the answer has {} values, and may have {}; send less at a time",
                                    elements, limits_.max_elements));
    }
    Workers& codecs = prediction->model->codecs();
    codecs.Post([prediction = std::move(prediction), outputs = *std::move(outputs)] { prediction->Answer(outputs); });
  };
  if (auto queued = call.model->Submit(*std::move(inputs), call.patience, std::move(done)); !queued) {
    call.reply(std::unexpected(std::move(queued).error()));
  }
}

Result<Service::LoadedHandle> Service::LoadHandle(const ModelName& name) {
  const auto model = PORTENT_TRY(Find<LanguageModel>(name));
  std::string id = PORTENT_TRY(handles_.Add(std::make_shared<Handle>(model)));
  return LoadedHandle{std::move(id), model->SafetyCategories()};
}

Result<std::string> Service::StartSession(const ModelName& name, const std::optional<std::string>& handle_id) {
  const auto model = PORTENT_TRY(Find<LanguageModel>(name));
  if (!handle_id) return sessions_.Add(std::make_shared<ModelSession>(*model));

  const auto handle = PORTENT_TRY(handles_.Use(*handle_id));
  if (handle->model() != model) return Fail(Code::kInvalid, "that handle is not on the model {}", Quoted(name.model));
  const std::lock_guard lock(handle->mutex);
  std::ignore = sessions_.Remove(handle->session_id);  // It may be gone already.
  handle->session_id = PORTENT_TRY(sessions_.Add(handle->StartSession()));
  return handle->session_id;
}

Result<void> Service::DeleteSession(std::string_view id) {
  PORTENT_TRY(sessions_.Remove(id))->Close();
  return {};
}

Result<void> Service::Clone(std::string_view id, std::stop_token stop, ModelSession::Done<std::string> done) {
  const auto session = PORTENT_TRY(sessions_.Use(id));
  return session->Clone(TextPatience(std::move(stop)), [this, done = std::move(done)](const auto& clone) mutable {
    done(clone.and_then([&](const std::shared_ptr<ModelSession>& copy) { return sessions_.Add(copy); }));
  });
}

Result<void> Service::ExecuteOnce(const ModelName& name, InputOptions input, std::stop_token stop,
                                  ModelSession::Responder responder) {
  const auto session = std::make_shared<ModelSession>(*PORTENT_TRY(Find<LanguageModel>(name)));
  return session->Execute(std::move(input), TextPatience(std::move(stop)), std::move(responder));
}

void Service::EstimatePerformance(std::stop_token stop, ModelSession::Done<DevicePerformance> done) {
  if (!IsReady()) return done(Fail(Code::kUnavailable, "the models are still loading; try again shortly"));
  Result<std::shared_ptr<LanguageModel>> largest =
      Fail(Code::kNotFound, "no language model is served, so there is none to time");
  for (const std::string& name : LanguageModelNames()) {
    auto model = Find<LanguageModel>({.model = name});
    if (!largest || (model && (*model)->info().parameters > (*largest)->info().parameters)) largest = std::move(model);
  }
  if (!largest) return done(Unmeasured(largest.error()));
  measurer_.Post([this, model = *largest, patience = TextPatience(std::move(stop)), done = std::move(done)] mutable {
    done(RecallOrMeasurePerformance(*model, state_, patience));
  });
}

}  // namespace portent

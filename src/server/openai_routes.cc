#include <ctime>

#include "formats/embeddings.h"
#include "formats/openai.h"
#include "server/route.h"
#include "service/status_documents.h"

namespace portent {
namespace {

ModelSession::Responder Collecting(const Answer& answer, const CompletionWriter& writer) {
  const auto text = std::make_shared<std::string>();
  return {.on_response = [text](const ResponseChunk& chunk) { *text += chunk.text; },
          .on_complete =
              [answer, writer, text](const Result<ResponseSummary>& summary) {
                answer(summary.transform([&](const ResponseSummary& counts) { return writer.Whole(*text, counts); }));
              },
          .streams = false};
}

ModelSession::Responder Streaming(const Answer& answer, const CompletionWriter& writer) {
  return answer.Streaming(
      writer.FirstEvent(), [writer](const ResponseChunk& chunk) { return writer.Event(chunk.text); },
      std::bind_front(&CompletionWriter::LastEvents, writer));
}

template <CompletionKind kKind>
Result<void> Complete(Call& call) {
  const CompletionRequest request =
      PORTENT_TRY(DecodeCompletionRequest(call.request.body, kKind, call.service.limits()));
  const CompletionWriter writer(request, PORTENT_TRY(NewId()), std::time(nullptr));
  call.visit().name.model = request.model;
  call.service.sessions().ExecuteOnce(call.visit(), request,
                                      (request.stream ? Streaming : Collecting)(call.answer, writer));
  return {};
}

Result<void> Embed(Call& call) {
  EmbeddingsCall request = PORTENT_TRY(DecodeEmbeddingsCall(call.request.body, call.service.limits()));
  call.visit().name.model = request.model;
  Predict(call.service.catalog(), call.visit(), std::move(request.codec),
          [answer = call.answer](Result<Encoded> reply) { answer(BodyOf(std::move(reply))); });
  return {};
}

Result<void> ListModels(Call& call) {
  return call.Reply(OpenAiModelList(call.service.catalog().List(call.visit().name.project)));
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", Access::kViewer, Complete<CompletionKind::kChat>, "Complete a chat", "ChatRequest",
     "Completion"},
    {"POST", "/v1/completions", Access::kViewer, Complete<CompletionKind::kText>, "Complete a text", "TextRequest",
     "Completion"},
    {"POST", "/v1/embeddings", Access::kViewer, Embed, "Make embeddings of texts", "EmbeddingsRequest", "Embeddings"},
    {"GET", "/v1/models", Access::kViewer, ListModels, "List the language models", "", "OpenAiModels"},
};

}  // namespace

std::span<const Route> OpenAiRoutes() { return kRoutes; }

}  // namespace portent

#include <ctime>

#include "formats/openai.h"
#include "server/route.h"

namespace portent {
namespace {

ModelSession::Responder Collecting(const Answer& answer, const CompletionWriter& writer) {
  const auto text = std::make_shared<std::string>();
  return {.on_response = [text](const ResponseChunk& chunk) { *text += chunk.text; },
          .on_complete =
              [answer, writer, text](const Result<ResponseSummary>& summary) {
                answer(summary.transform([&](const ResponseSummary& counts) { return writer.Whole(*text, counts); }));
              }};
}

template <CompletionKind kKind>
Result<void> Complete(Call& call) {
  const CompletionRequest request = PORTENT_TRY(DecodeCompletionRequest(call.body, kKind, call.service.limits()));
  const CompletionWriter writer(request, PORTENT_TRY(NewId()), std::time(nullptr));
  return call.service.ExecuteOnce({.model = request.model}, request, call.answer.exchange->stop(),
                                  !request.stream
                                      ? Collecting(call.answer, writer)
                                      : Streaming(
                                            call.answer, writer.FirstEvent(),
                                            [writer](const ResponseChunk& chunk) { return writer.Event(chunk.text); },
                                            std::bind_front(&CompletionWriter::LastEvents, writer)));
}

Result<void> ListModels(Call& call) {
  static const std::time_t first_asked = std::time(nullptr);
  call.answer(EncodeModelList(call.service.LanguageModelNames(), first_asked));
  return {};
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", Complete<CompletionKind::kChat>},
    {"POST", "/v1/completions", Complete<CompletionKind::kText>},
    {"GET", "/v1/models", ListModels},
};

}  // namespace

std::span<const Route> OpenAiRoutes() { return kRoutes; }

}  // namespace portent

// Reads a document once, then streams an answer to each question about it.
// Usage: ask MODEL DOCUMENT QUESTION...
#include <portent/on_device_model.h>

#include <fstream>
#include <iostream>
#include <span>
#include <sstream>

namespace {

class Printer final : public portent::StreamingResponder {
 public:
  void OnResponse(portent::ResponseChunk chunk) override { std::cout << chunk.text << std::flush; }
  void OnComplete(portent::ResponseSummary summary) override {
    std::cout << " (" << summary.output_tokens << " tokens)\n";
  }
};

int Complain(std::string_view message) {
  std::cerr << message << '\n';
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return Complain("usage: ask MODEL DOCUMENT QUESTION...");
  std::ostringstream document;
  if (!(document << std::ifstream(argv[2]).rdbuf())) return Complain("cannot read the document");

  auto model = portent::OnDeviceModel::Load(argv[1]);
  if (!model) return Complain(model.error().message);
  portent::Session session = model->StartSession();
  const auto added =
      session.AddContext({.messages = {{"system", "Answer from this text.\n\n" + document.str()}}}).Wait();
  if (!added) return Complain(added.error().message);

  Printer printer;
  for (const char* question : std::span(argv + 3, argv + argc)) {
    const auto answered = session.Execute({.messages = {{"user", question}}, .max_output_tokens = 100}, printer).Wait();
    if (!answered) return Complain(answered.error().message);
  }
}

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "base/json_file.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "formats/session.h"
#include "portent/on_device_model.h"

namespace portent {
namespace {

std::atomic<bool> interrupted = false;

// A model's text must not be able to drive the terminal, so C0 and C1 controls are shown rather than sent.
std::string Printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    const bool is_c1 = byte == 0xC2 && static_cast<uint8_t>(text.at(i + 1)) < 0xA0;
    if (is_c1) byte = text[++i];
    const bool is_control = is_c1 || byte == 0x7F || (byte < ' ' && byte != '\n' && byte != '\t');
    shown += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, text[i]);
  }
  return shown;
}

// Shows an answer as it comes, or else whole, as a line of JSON.
class Printer final : public StreamingResponder {
 public:
  explicit Printer(bool as_json) : as_json_(as_json) {}

  void OnResponse(ResponseChunk chunk) override {
    answer += chunk.text;
    if (!as_json_) std::cout << Printable(chunk.text) << std::flush;
  }
  void OnComplete(ResponseSummary summary) override { summary_ = std::move(summary); }

  void End() const {
    if (!as_json_) {
      std::cout << '\n' << std::flush;
    } else if (summary_) {
      std::cout << fmt::format(R"({{"text":{},{}}})", Dump(answer), SummaryFields(*summary_)) << '\n' << std::flush;
    }
    const bool cut_short = summary_ && summary_->finish_reason == FinishReason::kLength;
    if (interrupted || cut_short) std::cerr << (interrupted ? "[stopped]\n" : "[out of tokens]\n");
  }

  std::string answer;

 private:
  bool as_json_;
  std::optional<ResponseSummary> summary_;
};

// The whole conversation is sent each time, and the cache spares reading it again. An answer that is stopped stays
// in it, as far as it got.
Result<void> TakeTurn(OnDeviceModel& model, InputOptions& chat, std::string question, bool as_json) {
  chat.messages.push_back({"user", std::move(question)});
  Printer printer(as_json);
  Result<void> outcome;
  {
    Session session = model.StartSession();
    const PendingCall call = session.Execute(chat, printer);
    while (!interrupted && !call.WaitFor(std::chrono::milliseconds(10))) continue;
    if (!interrupted) outcome = call.Wait();
  }
  printer.End();
  outcome ? chat.messages.push_back({"assistant", std::move(printer.answer)}) : chat.messages.pop_back();
  return outcome;
}

Result<void> Chat(OnDeviceModel model, InputOptions chat, bool as_json) {
  struct sigaction on_interrupt{};  // With no SA_RESTART, so that it also abandons the line being typed.
  on_interrupt.sa_handler = [](int /*signal*/) { interrupted = true; };
  const bool terminal = isatty(STDIN_FILENO) != 0;
  if (terminal) sigaction(SIGINT, &on_interrupt, nullptr);
  if (terminal) std::cerr << "Ctrl-C stops an answer, /clear starts afresh, and Ctrl-D leaves.\n";

  const std::vector<Message> opening = chat.messages;
  for (std::string line;; interrupted = false) {
    if (terminal) std::cerr << "\n> ";
    if (!std::getline(std::cin, line)) {
      if (!interrupted) return {};
      std::cin.clear();
      std::clearerr(stdin);
      continue;
    }
    if (line.ends_with('\r')) line.pop_back();
    if (line == "/clear") {
      chat.messages = opening;
    } else if (const Result<void> turn = line.empty() ? Result<void>() : TakeTurn(model, chat, line, as_json); !turn) {
      if (!terminal) return turn;
      std::cerr << "error: " << turn.error().message << '\n';
    }
  }
}

}  // namespace

Command DefineChat(CLI::App& app) {
  auto flags = std::make_shared<ModelFlags>();
  auto chat = std::make_shared<InputOptions>(InputOptions{.keep = true});
  flags->AddWithModelTo(app);
  const auto set_system = [chat](const std::string& prompt) { chat->messages = {{"system", prompt}}; };
  app.add_option_function<std::string>("--system", set_system, "The system prompt")->type_name("TEXT");
  app.add_option("--temperature", chat->temperature, "0 always takes the likeliest token")
      ->type_name("T")
      ->capture_default_str();
  app.add_option("--seed", chat->seed, "Makes sampling repeatable")->type_name("N");
  app.add_option("--max-tokens", chat->max_output_tokens, "The longest answer")->type_name("N");
  const CLI::Option* json = app.add_flag("--json", "Print each answer as a line of JSON");
  AddExamples(app, {"chat smollm --system 'Answer in one sentence.'", "chat smollm --json < questions.txt"});
  return [flags, chat, json]() -> Result<void> {
    const ModelFile file = PORTENT_TRY(FindOneModel(flags->model, ModelsFolder(flags->state)));
    return Chat(PORTENT_TRY(OnDeviceModel::Load(file.path, {.threads = flags->threads, .device = flags->device})),
                *chat, !json->empty());
  };
}

}  // namespace portent

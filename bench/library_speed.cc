// Times the public library on one thread. It prints milliseconds a call, and writes the last answer to a file.
//   library_speed predict MODEL REQUEST ANSWER
//   library_speed run MODEL FLOATS ANSWER ROWS        The input is named x.
//   library_speed generate MODEL PROMPT ANSWER TOKENS   Once, as a user's message.
#include <fmt/format.h>

#include <fstream>

#include "base/clock.h"
#include "base/json_file.h"
#include "portent/on_device_model.h"
#include "portent/tensor_model.h"

namespace portent {
namespace {

template <class Call>
std::string Time(Clock::duration least, Call call) {
  const auto start = Clock::now();
  for (int calls = 1;; ++calls) {
    std::string answer = call();
    const std::chrono::duration<double, std::milli> took = Clock::now() - start;
    if (took < least) continue;
    fmt::println("{}", took.count() / calls);
    return answer;
  }
}

struct Collector final : StreamingResponder {
  void OnResponse(ResponseChunk chunk) override { text += chunk.text; }
  void OnComplete(ResponseSummary /*summary*/) override {}
  std::string text;
};

std::string Generate(const char* file, const std::string& prompt, uint32_t tokens) {
  Session session = OnDeviceModel::Load(file, {.threads = 2, .device = Device::kCpu}).value().StartSession();
  const auto answer = [&](const std::string& question, uint32_t length) {
    Collector collector;
    session.Execute({.messages = {{"user", question}}, .max_output_tokens = length}, collector).Wait().value();
    return collector.text;
  };
  answer("To warm up.", 1);
  return Time({}, [&] { return answer(prompt, tokens); });
}

std::string Measure(std::string_view command, const char* file, const std::string& input, uint32_t count) {
  if (command == "generate") return Generate(file, input, count);
  const TensorModel model = TensorModel::Load(file, {.threads = 1}).value();
  constexpr auto kLeast = std::chrono::seconds(1);
  if (command == "predict") return Time(kLeast, [&] { return model.Predict(input).value(); });
  const auto columns = static_cast<int64_t>(input.size() / sizeof(float) / count);
  return Time(kLeast, [&] {
    const auto outputs = model.Run({{"x", "FP32", {count, columns}, std::as_bytes(std::span(input))}}).value();
    return std::string(reinterpret_cast<const char*>(outputs[0].bytes.data()), outputs[0].bytes.size());
  });
}

}  // namespace
}  // namespace portent

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  const uint32_t count = argc > 5 ? std::stoi(argv[5]) : 1;
  std::ofstream(argv[4], std::ios::binary)
      << portent::Measure(argv[1], argv[2], portent::ReadTextFile(argv[3]).value(), count);
}

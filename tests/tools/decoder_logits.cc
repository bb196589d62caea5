// Usage: decoder_logits MODEL.gguf TOKEN... Writes our decoder's logits for each position to stdout, as raw floats.
#include <cstdio>
#include <ranges>
#include <vector>

#include "base/cpu_budget.h"
#include "decoder/cpu/cpu_decoder.h"

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const auto decoder = portent::LoadCpuDecoder(argv[1], {.threads = portent::FindCpuBudget().threads});
  if (!decoder) {
    fmt::println(stderr, "{}", decoder.error().message);
    return 1;
  }
  std::vector<portent::Token> tokens;
  for (const char* token : std::span(argv + 2, argv + argc)) tokens.push_back(std::stoi(token));
  for (const auto part : std::views::chunk(tokens, portent::Decoder::kMaxStepTokens)) {
    const portent::Decoder::Input input{0, part, part.size()};
    (*decoder)->Decode({&input, 1}).value();
    for (size_t i = 0; i < part.size(); ++i) {
      std::fwrite((*decoder)->Logits(i).data(), 1, (*decoder)->Logits(i).size_bytes(), stdout);
    }
  }
}

// fuzz_replay TARGET FILE... runs each file through a target without libFuzzer, and says what became of it.
#include <span>

#include "base/files.h"
#include "tests/fuzz/harness.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  for (const char* file : std::span(argv, argc).subspan(2)) {
    const bool accepted = portent::fuzz::Run(argv[1], portent::ReadWholeFile(file).value().view());
    fmt::println("{}", accepted ? "accepted" : "refused");
    std::fflush(stdout);
  }
}

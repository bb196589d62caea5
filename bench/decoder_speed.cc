// Times our decoder as llama-bench times llama.cpp's: steps over random tokens, with no sampling and no speculation.
//   decoder_speed time FILE READ GENERATE STREAMS [TARGET]   Reads, then generates on that many forks of the context.
//   decoder_speed bandwidth BYTES                            Reads that much memory, over and over.
// Each runs on two threads, and prints a JSON object.
#include <hwy/cache_control.h>
#include <hwy/targets.h>
#include <sys/resource.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "base/clock.h"
#include "decoder/cpu/cpu_decoder.h"
#include "decoder/cpu/kernels.h"
#include "decoder/cpu/pages.h"
#include "decoder/cpu/team.h"

namespace portent {
namespace {

constexpr size_t kThreads = 2;

template <class Work>
double Seconds(Work work) {
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

void Read(Decoder& decoder, std::span<const Token> tokens) {
  for (const auto part : std::views::chunk(tokens, Decoder::kMaxStepTokens)) {
    const Decoder::Input input{0, part, part.end() == tokens.end() ? 1U : 0U};
    decoder.Decode({&input, 1}).value();
  }
}

void Time(const char* file, size_t read, size_t generate, size_t streams) {
  std::unique_ptr<Decoder> decoder;
  const double loading = Seconds(
      [&] { decoder = LoadCpuDecoder(file, {.threads = kThreads, .kv_cache_bytes = size_t{4} << 30}).value(); });
  std::mt19937 random(1);
  std::vector<Token> tokens(read + generate * streams);
  for (Token& token : tokens) token = static_cast<Token>(random() % decoder->info().vocabulary_size);

  // llama.cpp has touched its whole cache by now, so ours is touched too: a token in each block that will be needed.
  std::vector<Decoder::Input> warm_up((read + generate * streams) / kBlockTokens + streams + 1);
  for (SequenceId i = 0; i < warm_up.size(); ++i) warm_up[i] = {i, std::span(tokens).first(1), i < streams ? 1U : 0U};
  decoder->Decode(warm_up).value();
  for (const Decoder::Input& input : warm_up) decoder->Free(input.sequence);

  const double reading = Seconds([&] { Read(*decoder, std::span(tokens).first(read)); });
  for (SequenceId fork = 1; fork < streams; ++fork) decoder->Fork(0, fork, read);
  const double generating = Seconds([&] {
    for (const auto step : std::views::chunk(std::span(tokens).subspan(read), static_cast<ptrdiff_t>(streams))) {
      std::vector<Decoder::Input> inputs(streams);
      for (SequenceId stream = 0; stream < streams; ++stream) inputs[stream] = {stream, {&step[stream], 1}, 1};
      decoder->Decode(inputs).value();
    }
  });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::println(R"({{"read": {:.1f}, "generate": {:.2f}, "load_seconds": {:.3f}, "peak_bytes": {}}})",
               static_cast<double>(read) / reading, static_cast<double>(generate * streams) / generating, loading,
               usage.ru_maxrss * 1024);
}

void Bandwidth(size_t bytes) {
  const Pages memory(bytes);
  std::fill_n(memory.data(), bytes, std::byte{1});
  Team team(kThreads);
  const size_t share = bytes / kThreads;
  const size_t passes = 1 + (size_t{8} << 30) / bytes;
  const double seconds = Seconds([&] {
    team.For(kThreads, [&](size_t part, size_t) {
      const std::byte* start = memory.data() + part * share;
      for (size_t pass = 0; pass < passes; ++pass) {
        for (const std::byte* line = start; line < start + share; line += 64) {
          hwy::Prefetch(line + 4096);
          std::ignore = std::byte{*static_cast<const volatile std::byte*>(line)};
        }
      }
    });
  });
  fmt::println(R"({{"bytes_per_second": {:.0f}}})", static_cast<double>(passes * bytes) / seconds);
}

void KeepToTarget(std::string_view name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) return hwy::SetSupportedTargetsForTest(target);
  }
  throw std::invalid_argument("this CPU has no such target");
}

}  // namespace
}  // namespace portent

int main(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "bandwidth" && argc == 3) {
    portent::Bandwidth(std::stoul(argv[2]));
  } else if (command == "time" && argc >= 6) {
    if (argc > 6) portent::KeepToTarget(argv[6]);
    portent::Time(argv[2], std::stoul(argv[3]), std::stoul(argv[4]), std::stoul(argv[5]));
  } else {
    return 2;
  }
}

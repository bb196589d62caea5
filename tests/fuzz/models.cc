// Model files: ONNX, GGUF, and the checkpoints that are converted to it.
#include <boost/scope/scope_exit.hpp>
#include <csetjmp>
#include <csignal>
#include <sstream>

#include "base/bytes.h"
#include "catalog/convert/vocabulary.h"
#include "catalog/convert/weights.h"
#include "decoder/cpu/weights.h"
#include "decoder/llama/library.h"
#include "predict/graph_facts.h"
#include "predict/onnx_external.h"
#include "tests/fuzz/harness.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): LeakSanitizer's, if it is linked.
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace portent::fuzz {
namespace {

namespace fs = std::filesystem;

// Zeros stand in for the weights, so that mutations fall on the header.
fs::path PutWithWeights(const char* name, std::string_view header) {
  fs::path file = Put(name, header);
  fs::resize_file(file, header.size() + 32 * kKiB);
  return file;
}

bool Onnx(std::string_view input) {
  if (input.empty()) return false;
  std::istringstream stream{std::string(input)};
  const bool walked = Accepted(ExternalDataFiles(stream));
  const TensorSpec rows{.name = "x", .shape = Shape{kAnySize, 2}, .has_batch_axis = true};
  return StudyGraph(Put("model.onnx", input), {rows}).independent_rows && walked;
}

// ggml aborts or divides by zero on some malformed files, which is why a server first tries each in a child. A child
// for each input would be too slow here.
bool CrashesGgml(const fs::path& path) {
  static sigjmp_buf escape;
  std::FILE* const file = std::fopen(path.c_str(), "rbe");
  const struct sigaction on_fault = {{[](int /*signal*/) { siglongjmp(escape, 1); }}};
  struct sigaction before{};
  StartLlama();
  sigaction(SIGFPE, &on_fault, &before);
  ggml_set_abort_callback([](const char* /*message*/) { siglongjmp(escape, 1); });
  if (__lsan_disable != nullptr) __lsan_disable();
  const boost::scope::scope_exit restore([&] {
    if (__lsan_enable != nullptr) __lsan_enable();
    ggml_set_abort_callback(nullptr);
    sigaction(SIGFPE, &before, nullptr);
    std::fclose(file);
  });
  if (sigsetjmp(escape, /*savemask=*/1) != 0) return true;
  gguf_free(gguf_init_from_file_ptr(file, {.no_alloc = true}));
  return false;
}

bool Gguf(std::string_view input) {
  if (input.empty()) return false;
  const fs::path path = PutWithWeights("model.gguf", input);
  if (CrashesGgml(path)) return false;
  const Result<GgufFile> file = GgufFile::Open(path);
  Team team(1);
  return Accepted(file) && Accepted(LoadWeights(*file, ChooseKernels(), team, /*trial=*/false));
}

Result<StoredTensors> Index(const fs::path& file) {
  Result<StoredTensors> tensors = IndexSafetensors({&file, 1});
  if (!tensors) return tensors;
  for (const auto& [name, tensor] : *tensors) Require(tensor.offset + tensor.bytes <= fs::file_size(file), name);
  return tensors;
}

bool Safetensors(std::string_view input) { return !input.empty() && Accepted(Index(Put("model.safetensors", input))); }

bool Checkpoint(std::string_view input) {
  const Result<ModelConfig> model = ReadModelConfig(Put("checkpoint/config.json", TakePart(input)).parent_path());
  if (!Accepted(model)) return false;
  Bytes header;
  header.AppendValue(uint64_t{input.size()});
  header.Append(input);
  const auto weights = Index(PutWithWeights("model.safetensors", header.view())).and_then([&](StoredTensors stored) {
    return MatchWeights(*model, std::move(stored));
  });
  return Accepted(weights) &&
         std::ranges::all_of(*weights, [](const Weight& weight) { return Accepted(LoadWeight(weight)); });
}

// libllama aborts on a vocabulary with an empty or a repeated token.
bool Tokens(std::string_view input) {
  const uint32_t size = TakeChoice(input, 2) == 0 ? 12 : 270;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                           "generation_config.json", "chat_template.jinja"}) {
    Put(fs::path("vocabulary") / name, TakePart(input));
  }
  const Result<Vocabulary> vocabulary = ReadVocabulary(Scratch() / "vocabulary", size);
  if (!Accepted(vocabulary)) return false;
  const std::set<std::string_view> distinct(vocabulary->tokens.begin(), vocabulary->tokens.end());
  Require(distinct.size() == size && !distinct.contains(""));
  for (const uint32_t id : vocabulary->ends) Require(id < size);
  return true;
}

const Registration kTarget("models", {{'o', Onnx}, {'g', Gguf}, {'s', Safetensors}, {'c', Checkpoint}, {'v', Tokens}});

}  // namespace
}  // namespace portent::fuzz

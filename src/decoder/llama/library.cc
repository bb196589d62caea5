#include "decoder/llama/library.h"

#include <llama.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <string_view>
#include <utility>

namespace portent {
namespace {

thread_local std::string* first_error = nullptr;

void Log(ggml_log_level level, const char* text, void* /*user_data*/) {
  std::string_view line = text;
  while (line.ends_with('\n')) line.remove_suffix(1);
  if (level == GGML_LOG_LEVEL_ERROR && first_error != nullptr && first_error->empty()) *first_error = line;
  spdlog::debug("libllama: {:?}", line);
}

}  // namespace

void StartLlama() {
  static std::once_flag started;
  std::call_once(started, [] {
    llama_log_set(Log, nullptr);
    llama_backend_init();
  });
}

LlamaErrors::LlamaErrors() : outer_(std::exchange(first_error, &first_)) {}
LlamaErrors::~LlamaErrors() { first_error = outer_; }

}  // namespace portent

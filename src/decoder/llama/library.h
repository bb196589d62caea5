#pragma once

#include <string>

namespace portent {

// Starts libllama, once, and sends its chatter to the debug log. Call before any other use of it or of gguf.h.
void StartLlama();

// libllama reports a failure as a null or a code, and says why only in its log. This collects the errors that it
// logs on the current thread while the object lives.
class LlamaErrors {
 public:
  LlamaErrors();
  ~LlamaErrors();
  LlamaErrors(const LlamaErrors&) = delete;
  LlamaErrors& operator=(const LlamaErrors&) = delete;

  // The first error, which names the cause; the later ones only repeat that something failed.
  [[nodiscard]] std::string Cause() const { return first_.empty() ? "libllama gave no reason" : first_; }

 private:
  std::string first_;
  std::string* outer_;
};

}  // namespace portent

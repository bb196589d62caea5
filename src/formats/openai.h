#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/limits.h"
#include "portent/input_options.h"

namespace portent {

enum class CompletionKind { kChat, kText };

struct CompletionRequest : InputOptions {
  CompletionKind kind;
  std::string model;
  bool stream = false;
  bool include_usage = false;
};

// A parameter that we can't honour is an error, unless it has the value that asks for nothing.
Result<CompletionRequest> DecodeCompletionRequest(const Bytes& body, CompletionKind kind, const Limits& limits);

// Writes the answer to one request: whole, or as server-sent events.
class CompletionWriter {
 public:
  CompletionWriter(const CompletionRequest& request, std::string_view id, int64_t unix_time);

  [[nodiscard]] Bytes Whole(std::string_view text, const ResponseSummary& summary) const;

  [[nodiscard]] Bytes FirstEvent() const;
  [[nodiscard]] Bytes Event(std::string_view text) const;
  [[nodiscard]] Bytes LastEvents(const Result<ResponseSummary>& summary) const;

 private:
  [[nodiscard]] std::string Chunk(std::string_view content, std::string_view finish_reason) const;

  bool chat_;
  bool include_usage_;
  std::string head_;
};

}  // namespace portent

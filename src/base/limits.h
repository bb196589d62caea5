#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace portent {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kGiB = 1024 * kMiB;

// Every bound on what a caller can ask for. docs/reliability.md lists them for users.
struct Limits {
  size_t max_header_bytes = 32 * kKiB;
  size_t max_body_bytes = 128 * kMiB;
  size_t max_buffered_bytes = 4 * kGiB;  // What all requests hold; see memory_budget.h.
  size_t max_connections = 10'000;
  std::chrono::milliseconds io_timeout = std::chrono::seconds(60);  // Between two signs of life from a client.
  std::chrono::milliseconds shutdown_grace = std::chrono::seconds(25);

  size_t max_nesting = 64;
  size_t max_instances = 100'000;
  size_t max_elements = 64 * kMiB;  // In one tensor.
  size_t max_strings = 4 * kMiB;    // In one tensor.
  size_t max_pixels = 128 * kMiB;   // In one image.
  size_t max_queued = 1024;         // Requests waiting for one model.
  size_t max_run_bytes = SIZE_MAX;  // The working memory of one ONNX model.
  std::chrono::milliseconds predict_timeout = std::chrono::seconds(60);

  size_t max_text_bytes = 8 * kMiB;  // In one call on a session, or one instance.
  size_t max_grammar_bytes = kMiB;   // Or those of a JSON schema.
  size_t max_context_tokens = kMiB;  // A model's own context is usually less.
  size_t max_sessions = 10'000;
  size_t kv_cache_bytes = 2 * kGiB;                                  // For one language model.
  size_t language_model_bytes = SIZE_MAX;                            // The files of all the language models in memory.
  std::chrono::milliseconds load_timeout = std::chrono::minutes(2);  // And as long again for each GiB of files.
  std::chrono::milliseconds model_idle_timeout = std::chrono::minutes(15);
  std::chrono::milliseconds text_timeout = std::chrono::minutes(30);
  std::chrono::milliseconds session_idle_timeout = std::chrono::minutes(60);
};

}  // namespace portent

#pragma once

#include <hwy/aligned_allocator.h>

#include <vector>

#include "decoder/cpu/kv_cache.h"

namespace portent {

struct StepToken {
  Token id;
  SequenceId sequence;
  size_t position;
  bool is_output;
};

// Shares a step's attention out among a team.
//
// The context is taken a span at a time, and the spans' results are folded together in order. For a prompt, a task
// does all of that for some neighbouring tokens. A stream has one token and so too few tasks of that kind: there a
// task is one span, for every stream that holds it, and the folding follows. The arithmetic is the same either way.
class Attention {
 public:
  Attention(const ModelSizes& sizes, const Kernels& kernels, const KvCache& cache, Team& team);

  // After the cache has been extended. `places` must last for as long as Run is called.
  void Plan(std::span<const StepToken> places);

  // `queries` is [token][head][head size], encoded.
  void Run(size_t layer, const float* queries, Activations out);

 private:
  using Tokens = std::vector<size_t>;  // Indices into the step.

  struct SharedSpan {
    size_t span;
    Tokens tokens;
    size_t first_slot;  // A slot has one token's partial results over one span, for the heads of one KV head.
  };
  struct Stream {
    size_t token;
    std::vector<size_t> slots;  // For each span.
  };
  struct Scratch {
    hwy::AlignedVector<float> queries, partials, totals;
    std::vector<size_t> visible;
  };

  void PlanStreams();
  [[nodiscard]] std::span<const KvCache::BlockId> SpanBlocks(size_t token, size_t span) const;
  void GatherQueries(const Tokens& tokens, size_t kv_head, const float* queries, Scratch& scratch) const;
  void AttendSpan(const Tokens& tokens, size_t layer, size_t kv_head, size_t span, Scratch& scratch,
                  float* partials) const;
  void AttendPrompt(const Tokens& tokens, size_t layer, size_t kv_head, Scratch& scratch, Activations out) const;
  void FinishStream(const Stream& stream, Scratch& scratch, Activations out);
  [[nodiscard]] float* Slot(size_t kv_head, size_t slot);

  const ModelSizes& sizes_;
  const Kernels& kernels_;
  const KvCache& cache_;
  Team& team_;
  size_t heads_per_kv_;
  size_t partial_size_;

  std::span<const StepToken> places_;
  std::vector<Tokens> prompt_tiles_;
  std::vector<Stream> streams_;
  std::vector<SharedSpan> shared_spans_;
  size_t slot_count_ = 0;
  hwy::AlignedVector<float> slots_;
  std::vector<Scratch> scratch_;  // For each member of the team.
};

}  // namespace portent

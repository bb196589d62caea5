#include "decoder/cpu/attention.h"

#include <hwy/cache_control.h>

#include <algorithm>

namespace portent {
namespace {

constexpr size_t kTileTokens = 12;
constexpr size_t kMostStreamTokens = 4;

void Grow(hwy::AlignedVector<float>& buffer, size_t size) {
  if (buffer.size() < size) buffer.resize(size);
}

}  // namespace

Attention::Attention(const ModelSizes& sizes, const Kernels& kernels, const KvCache& cache, Team& team)
    : sizes_(sizes),
      kernels_(kernels),
      cache_(cache),
      team_(team),
      heads_per_kv_(sizes.heads / sizes.kv_heads),
      partial_size_(PartialSize(sizes.head_size)),
      scratch_(team.size()) {}

void Attention::Plan(std::span<const StepToken> places) {
  places_ = places;
  prompt_tiles_.clear();
  streams_.clear();
  for (size_t first = 0, end = 0; first < places.size(); first = end) {
    while (end < places.size() && places[end].sequence == places[first].sequence) ++end;
    for (size_t token = first; token < end; ++token) {
      if (end - first <= kMostStreamTokens) {
        streams_.push_back({token, {}});
        continue;
      }
      // A tile stays within a span, so each of its tokens sees some of every span that it visits.
      if (token == first || prompt_tiles_.back().size() == kTileTokens || places[token].position % kSpanTokens == 0) {
        prompt_tiles_.emplace_back();
      }
      prompt_tiles_.back().push_back(token);
    }
  }
  PlanStreams();
}

void Attention::PlanStreams() {
  shared_spans_.clear();
  slot_count_ = 0;
  std::vector<Stream*> waiting;
  for (size_t span = 0;; ++span) {
    for (Stream& stream : streams_) {
      if (places_[stream.token].position >= span * kSpanTokens) waiting.push_back(&stream);
    }
    if (waiting.empty()) break;
    while (!waiting.empty()) {
      const auto blocks = SpanBlocks(waiting.front()->token, span);
      SharedSpan& shared = shared_spans_.emplace_back(span, Tokens{}, slot_count_);
      std::erase_if(waiting, [&](Stream* stream) {
        if (!std::ranges::equal(SpanBlocks(stream->token, span), blocks)) return false;
        shared.tokens.push_back(stream->token);
        stream->slots.push_back(slot_count_++);
        return true;
      });
    }
  }
  Grow(slots_, sizes_.heads * slot_count_ * partial_size_);
}

void Attention::Run(size_t layer, const float* queries, Activations out) {
  const size_t tasks_per_head = prompt_tiles_.size() + shared_spans_.size();
  team_.For(sizes_.kv_heads * tasks_per_head, [=, this](size_t task, size_t member) {
    const size_t kv_head = task / tasks_per_head;
    const size_t index = task % tasks_per_head;
    Scratch& scratch = scratch_[member];
    if (index < prompt_tiles_.size()) {
      GatherQueries(prompt_tiles_[index], kv_head, queries, scratch);
      AttendPrompt(prompt_tiles_[index], layer, kv_head, scratch, out);
    } else {
      const SharedSpan& shared = shared_spans_[index - prompt_tiles_.size()];
      GatherQueries(shared.tokens, kv_head, queries, scratch);
      AttendSpan(shared.tokens, layer, kv_head, shared.span, scratch, Slot(kv_head, shared.first_slot));
    }
  });
  if (streams_.empty()) return;
  team_.For(streams_.size(),
            [&](size_t index, size_t member) { FinishStream(streams_[index], scratch_[member], out); });
}

std::span<const KvCache::BlockId> Attention::SpanBlocks(size_t token, size_t span) const {
  const auto rest = cache_.Blocks(places_[token].sequence).subspan(span * kSpanBlocks);
  return rest.first(std::min(rest.size(), kSpanBlocks));
}

float* Attention::Slot(size_t kv_head, size_t slot) {
  return slots_.data() + (kv_head * slot_count_ + slot) * heads_per_kv_ * partial_size_;
}

void Attention::GatherQueries(const Tokens& tokens, size_t kv_head, const float* queries, Scratch& scratch) const {
  const size_t size = heads_per_kv_ * sizes_.head_size;
  Grow(scratch.queries, tokens.size() * size);
  float* out = scratch.queries.data();
  for (const size_t token : tokens) out = std::copy_n(queries + (token * sizes_.kv_heads + kv_head) * size, size, out);
}

void Attention::AttendSpan(const Tokens& tokens, size_t layer, size_t kv_head, size_t span, Scratch& scratch,
                           float* partials) const {
  scratch.visible.clear();
  for (const size_t token : tokens) {
    const size_t visible = std::min(kSpanTokens, places_[token].position + 1 - span * kSpanTokens);
    scratch.visible.insert(scratch.visible.end(), heads_per_kv_, visible);
  }
  HeadBlock blocks[kSpanBlocks] = {};
  std::ranges::transform(SpanBlocks(tokens[0], span), blocks,
                         [&](auto block) { return cache_.Head(block, layer, kv_head); });
  const auto all = cache_.Blocks(places_[tokens[0]].sequence);
  const size_t next = (span + 1) * kSpanBlocks;
  HeadBlock next_block = next < all.size() ? cache_.Head(all[next], layer, kv_head)
                                           : cache_.Head(all[0], layer, (kv_head + 1) % sizes_.kv_heads);
  kernels_.attend({scratch.queries.data(), scratch.visible, blocks, next_block, sizes_.head_size, partials});
}

void Attention::AttendPrompt(const Tokens& tokens, size_t layer, size_t kv_head, Scratch& scratch,
                             Activations out) const {
  const size_t rows = tokens.size() * heads_per_kv_;
  Grow(scratch.totals, rows * partial_size_);
  Grow(scratch.partials, rows * partial_size_);
  AttendSpan(tokens, layer, kv_head, 0, scratch, scratch.totals.data());
  for (size_t span = 1; span <= places_[tokens[0]].position / kSpanTokens; ++span) {
    AttendSpan(tokens, layer, kv_head, span, scratch, scratch.partials.data());
    kernels_.fold_attention(scratch.partials.data(), rows, sizes_.head_size, scratch.totals.data());
  }
  for (size_t i = 0; i < tokens.size(); ++i) {
    kernels_.finish_attention(&scratch.totals[i * heads_per_kv_ * partial_size_], heads_per_kv_, sizes_.head_size,
                              out.At(tokens[i], kv_head * heads_per_kv_ * sizes_.head_size));
  }
}

void Attention::FinishStream(const Stream& stream, Scratch& scratch, Activations out) {
  const size_t size = heads_per_kv_ * partial_size_;
  Grow(scratch.totals, sizes_.kv_heads * size);
  // Other cores wrote many of these, and their lines come far sooner if asked for together.
  for (size_t kv_head = 0; kv_head < sizes_.kv_heads; ++kv_head) {
    for (const size_t slot : stream.slots) {
      for (size_t i = 0; i < size; i += 64 / sizeof(float)) hwy::Prefetch(Slot(kv_head, slot) + i);
    }
  }
  for (size_t kv_head = 0; kv_head < sizes_.kv_heads; ++kv_head) {
    float* totals = &scratch.totals[kv_head * size];
    std::copy_n(Slot(kv_head, stream.slots[0]), size, totals);
    for (size_t span = 1; span < stream.slots.size(); ++span) {
      kernels_.fold_attention(Slot(kv_head, stream.slots[span]), heads_per_kv_, sizes_.head_size, totals);
    }
  }
  kernels_.finish_attention(scratch.totals.data(), sizes_.heads, sizes_.head_size, out.At(stream.token));
}

}  // namespace portent

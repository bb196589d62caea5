#include "decoder/cpu/kv_cache.h"

#include <algorithm>
#include <utility>

namespace portent {
namespace {

size_t BlocksFor(size_t tokens) { return (tokens + kBlockTokens - 1) / kBlockTokens; }

}  // namespace

KvCache::KvCache(const ModelSizes& sizes, size_t max_sequences, size_t budget_bytes)
    : kv_heads_(sizes.kv_heads),
      heads_(sizes.layers * kv_heads_),
      key_bytes_(HeadBlock::KeyBytes(sizes.head_size)),
      value_bytes_(HeadBlock::ValueBytes(sizes.head_size)),
      references_(std::max<size_t>(2, budget_bytes / (heads_ * (key_bytes_ + value_bytes_)))),
      sequences_(max_sequences),
      memory_((references_.size() + kRunBlocks) * heads_ * (key_bytes_ + value_bytes_)) {
  for (BlockId block = 0; block < references_.size(); ++block) free_.push(block);
}

bool KvCache::WouldWriteToShared(const Sequence& sequence) const {
  return sequence.length % kBlockTokens != 0 && references_[sequence.blocks.back()] > 1;
}

size_t KvCache::BlocksToExtend(SequenceId sequence, size_t tokens) const {
  const Sequence& held = sequences_[sequence];
  return BlocksFor(held.length + tokens) - held.blocks.size() + (WouldWriteToShared(held) ? 1 : 0);
}

void KvCache::Extend(SequenceId sequence, size_t tokens) {
  Sequence& held = sequences_[sequence];
  if (WouldWriteToShared(held)) {
    const BlockId shared = std::exchange(held.blocks.back(), Allocate());
    for (size_t head = 0; head < heads_; ++head) {
      const HeadBlock from = Head(shared, 0, head);
      const HeadBlock to = Head(held.blocks.back(), 0, head);
      std::copy_n(from.keys, key_bytes_, to.keys);
      std::copy_n(from.values, value_bytes_, to.values);
    }
    Release(shared);
  }
  held.length += tokens;
  while (held.blocks.size() < BlocksFor(held.length)) held.blocks.push_back(Allocate());
}

void KvCache::Fork(SequenceId from, SequenceId to, size_t length) {
  const auto shared = Blocks(from).first(BlocksFor(length));
  for (const BlockId block : shared) ++references_[block];
  sequences_[to] = {{shared.begin(), shared.end()}, length};
}

void KvCache::Trim(SequenceId sequence, size_t length) {
  Sequence& held = sequences_[sequence];
  held.length = std::min(held.length, length);
  for (; held.blocks.size() > BlocksFor(held.length); held.blocks.pop_back()) Release(held.blocks.back());
}

KvCache::BlockId KvCache::Allocate() {
  const BlockId block = free_.top();
  free_.pop();
  references_[block] = 1;
  return block;
}

void KvCache::Release(BlockId block) {
  if (--references_[block] == 0) free_.push(block);
}

}  // namespace portent

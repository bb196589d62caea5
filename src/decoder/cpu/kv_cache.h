#pragma once

#include <queue>
#include <span>
#include <vector>

#include "decoder/cpu/weights.h"
#include "decoder/decoder.h"

namespace portent {

// Keys and values in fixed blocks of kBlockTokens. Sequences with a common prefix hold the same blocks, by count of
// references, and a sequence copies a shared block only when it is about to write there.
class KvCache {
 public:
  using BlockId = uint32_t;

  KvCache(const ModelSizes& sizes, size_t max_sequences, size_t budget_bytes);

  // The longest sequence that fits, with a block to spare for a copy.
  [[nodiscard]] size_t capacity() const { return (references_.size() - 1) * kBlockTokens; }
  [[nodiscard]] size_t free_blocks() const { return free_.size(); }

  [[nodiscard]] size_t Length(SequenceId sequence) const { return sequences_[sequence].length; }
  [[nodiscard]] std::span<const BlockId> Blocks(SequenceId sequence) const { return sequences_[sequence].blocks; }
  [[nodiscard]] HeadBlock Head(BlockId block, size_t layer, size_t kv_head) const {
    std::byte* run = memory_.data() + (block / kRunBlocks * heads_ + layer * kv_heads_ + kv_head) * kRunBlocks *
                                          (key_bytes_ + value_bytes_);
    return {run + block % kRunBlocks * key_bytes_, run + kRunBlocks * key_bytes_ + block % kRunBlocks * value_bytes_};
  }

  // At most this many free blocks are used up by Extend.
  [[nodiscard]] size_t BlocksToExtend(SequenceId sequence, size_t tokens) const;
  // Makes room for more tokens, in blocks that no other sequence holds.
  void Extend(SequenceId sequence, size_t tokens);
  void Fork(SequenceId from, SequenceId to, size_t length);
  void Trim(SequenceId sequence, size_t length);

 private:
  // A head's keys for this many neighbouring blocks lie together, as do its values: memory is quickest in long runs.
  static constexpr size_t kRunBlocks = 8;

  struct Sequence {
    std::vector<BlockId> blocks;
    size_t length = 0;
  };

  [[nodiscard]] bool WouldWriteToShared(const Sequence& sequence) const;
  BlockId Allocate();
  void Release(BlockId block);

  size_t kv_heads_;
  size_t heads_;  // In all the layers.
  size_t key_bytes_;
  size_t value_bytes_;
  std::vector<uint32_t> references_;
  std::priority_queue<BlockId, std::vector<BlockId>, std::greater<>> free_;  // Lowest first, which keeps runs whole.
  std::vector<Sequence> sequences_;
  Pages memory_;
};

}  // namespace portent

#pragma once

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
    return Data(block) + (layer * kv_heads_ + kv_head) * head_halves_;
  }

  // At most this many free blocks are used up by Extend.
  [[nodiscard]] size_t BlocksToExtend(SequenceId sequence, size_t tokens) const;
  // Makes room for more tokens, in blocks that no other sequence holds.
  void Extend(SequenceId sequence, size_t tokens);
  void Fork(SequenceId from, SequenceId to, size_t length);
  void Trim(SequenceId sequence, size_t length);

 private:
  struct Sequence {
    std::vector<BlockId> blocks;
    size_t length = 0;
  };

  [[nodiscard]] Half* Data(BlockId block) const {
    return reinterpret_cast<Half*>(memory_.data()) + block * block_halves_;
  }
  [[nodiscard]] bool WouldWriteToShared(const Sequence& sequence) const;
  BlockId Allocate();
  void Release(BlockId block);

  size_t kv_heads_;
  size_t head_halves_;
  size_t block_halves_;
  std::vector<uint32_t> references_;
  std::vector<BlockId> free_;  // A stack, so that memory already touched is used first.
  std::vector<Sequence> sequences_;
  Pages memory_;
};

}  // namespace portent

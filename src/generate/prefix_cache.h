#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decoder/decoder.h"

namespace portent {

// Remembers which tokens each of a decoder's sequences holds, so that work starts from the longest prefix that its
// owner has had read already. A hit on anyone else's would spell their prompt out, a token at a time. Nothing here is
// precious: any idle sequence may be dropped and read again.
class PrefixCache {
 public:
  explicit PrefixCache(Decoder& decoder) : decoder_(decoder), entries_(decoder.info().max_sequences) {}

  // How many of these tokens a lease would start with.
  [[nodiscard]] size_t Longest(std::span<const Token> tokens, std::string_view owner) const {
    return FindBest(tokens, owner).length;
  }

  // A sequence for the caller alone, holding some prefix of `tokens`. None if all are leased.
  std::optional<SequenceId> Lease(std::span<const Token> tokens, std::string_view owner);

  [[nodiscard]] size_t Length(SequenceId sequence) const { return entries_[sequence].tokens.size(); }

  // Notes what the decoder has just appended.
  void Extend(SequenceId sequence, std::span<const Token> tokens) { entries_[sequence].tokens.append_range(tokens); }

  void Trim(SequenceId sequence, size_t length);

  // Ends a lease, keeping up to `length` tokens. The first `context` of them are likely to be wanted again.
  void Release(SequenceId sequence, size_t length, size_t context);

  // Empties the idle sequence that has gone unused the longest. Returns false if there is none.
  bool EvictOne();

 private:
  struct Entry {
    std::vector<Token> tokens;
    std::string owner;
    size_t context = 0;
    uint64_t last_used = 0;
    bool leased = false;
  };
  struct Match {
    SequenceId sequence = 0;
    size_t length = 0;
    bool can_take_over = false;
  };

  [[nodiscard]] Match FindBest(std::span<const Token> tokens, std::string_view owner) const;
  [[nodiscard]] std::optional<SequenceId> FindOldestIdle(bool may_be_empty) const;

  Decoder& decoder_;
  std::vector<Entry> entries_;
  uint64_t uses_ = 0;
};

size_t CommonPrefix(std::span<const Token> a, std::span<const Token> b);

}  // namespace portent

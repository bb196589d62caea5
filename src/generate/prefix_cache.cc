#include "generate/prefix_cache.h"

#include <algorithm>

namespace portent {
namespace {

// The most tokens worth losing to reuse a sequence in place, such as the last question asked of a context.
constexpr size_t kShortTail = 128;

}  // namespace

size_t CommonPrefix(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

PrefixCache::Match PrefixCache::FindBest(std::span<const Token> tokens, std::string_view owner) const {
  Match best;
  for (SequenceId sequence = 0; sequence < entries_.size(); ++sequence) {
    const Entry& entry = entries_[sequence];
    if (entry.owner != owner) continue;
    const size_t length = CommonPrefix(entry.tokens, tokens);
    const bool can_take_over = !entry.leased && length >= entry.context && entry.tokens.size() - length <= kShortTail;
    if (std::pair(length, can_take_over) > std::pair(best.length, best.can_take_over)) {
      best = {sequence, length, can_take_over};
    }
  }
  return best;
}

std::optional<SequenceId> PrefixCache::FindOldestIdle(bool may_be_empty) const {
  std::optional<SequenceId> oldest;
  for (SequenceId sequence = 0; sequence < entries_.size(); ++sequence) {
    const Entry& entry = entries_[sequence];
    if (entry.leased || (entry.tokens.empty() && !may_be_empty)) continue;
    if (entry.tokens.empty()) return sequence;
    if (!oldest || entry.last_used < entries_[*oldest].last_used) oldest = sequence;
  }
  return oldest;
}

std::optional<SequenceId> PrefixCache::Lease(std::span<const Token> tokens, std::string_view owner) {
  const Match match = FindBest(tokens, owner);
  if (match.length > 0) entries_[match.sequence].last_used = ++uses_;
  const auto sequence = match.can_take_over ? match.sequence : FindOldestIdle(/*may_be_empty=*/true);
  if (!sequence) return std::nullopt;

  if (*sequence == match.sequence) {
    Trim(*sequence, match.length);
  } else {
    Trim(*sequence, 0);
    entries_[*sequence].tokens.assign_range(tokens.first(decoder_.Fork(match.sequence, *sequence, match.length)));
  }
  entries_[*sequence].leased = true;
  entries_[*sequence].owner = owner;
  return sequence;
}

void PrefixCache::Release(SequenceId sequence, size_t length, size_t context) {
  Trim(sequence, length);
  Entry& entry = entries_[sequence];
  entry.context = std::min(context, entry.tokens.size());
  entry.last_used = ++uses_;
  entry.leased = false;
}

bool PrefixCache::EvictOne() {
  const auto sequence = FindOldestIdle(/*may_be_empty=*/false);
  if (sequence) Release(*sequence, 0, 0);
  return sequence.has_value();
}

void PrefixCache::Trim(SequenceId sequence, size_t length) {
  entries_[sequence].tokens.resize(decoder_.Trim(sequence, length));
}

}  // namespace portent

#include "generate/drafter.h"

#include <algorithm>

namespace portent {

void Drafter::Guess(std::span<const Token> tokens, size_t most, std::vector<Token>& out) const {
  size_t match = 0;
  size_t source = 0;
  for (size_t end = tokens.size() - 1; end > 0 && match < kLongestMatch && most > 0; --end) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) && tokens[end - 1 - length] == tokens[tokens.size() - 1 - length]) {
      ++length;
    }
    if (length > match) std::tie(match, source) = std::pair(length, end);
  }
  if (match < needed_match_) return;
  // The longer a copy has run, the likelier it is to go on. One that reaches the end repeats itself.
  const size_t count = std::min(most, match - needed_match_ + 2);
  for (size_t i = 0; i < count; ++i) out.push_back(tokens[source + i % (tokens.size() - source)]);
}

void Drafter::Learn(size_t guessed, size_t right) {
  if (right == 0) needed_match_ = std::min(needed_match_ + 2, kLongestMatch);
  if (right == guessed) needed_match_ = std::max(needed_match_ - 1, kShortestMatch);
}

}  // namespace portent

#pragma once

#include <vector>

#include "decoder/decoder.h"

namespace portent {

// Guesses how one response goes on, from what followed its last tokens earlier in the sequence. The guesses are checked
// in the step that the next token takes anyway. Misses make it ask for a longer match before it guesses again.
class Drafter {
 public:
  // Appends up to `most` guesses to `out`.
  void Guess(std::span<const Token> tokens, size_t most, std::vector<Token>& out) const;

  void Learn(size_t guessed, size_t right);

 private:
  static constexpr size_t kShortestMatch = 3;
  static constexpr size_t kLongestMatch = 24;
  size_t needed_match_ = kShortestMatch + 1;
};

}  // namespace portent

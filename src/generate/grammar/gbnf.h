#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace portent {

inline constexpr size_t kMostRepeats = 2000;

// A context-free grammar over code points, with groups and repetitions turned into rules.
struct GrammarRules {
  struct Symbol {
    enum Kind : uint8_t { kCharacter, kRule, kEndOfRule } kind;
    uint32_t index;  // Of the class or the rule.
  };
  struct Rule {
    std::vector<uint32_t> alternatives;  // Where each starts among the symbols.
    bool may_be_empty = false;
  };
  using CharacterClass = std::vector<std::pair<char32_t, char32_t>>;  // Ranges, with both ends.

  static constexpr uint32_t kRoot = 0;
  std::vector<Symbol> symbols;
  std::vector<Rule> rules;
  std::vector<CharacterClass> classes;
};

// Reads llama.cpp's GBNF notation. A mistake is reported with its line and column.
Result<GrammarRules> ParseGbnf(std::string_view grammar);

}  // namespace portent

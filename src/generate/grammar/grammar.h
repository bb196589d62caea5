#pragma once

#include <span>
#include <string>

#include "generate/grammar/gbnf.h"

namespace portent {

// Follows one response through a grammar, by Earley's method. libllama's matcher is not used, since a grammar of four
// lines can make it take unbounded time and memory inside one call.
class Grammar {
 public:
  explicit Grammar(GrammarRules rules);

  // Whether the response may go on with these bytes, which may end in the middle of a character.
  // It is an error to have done too much work since the last Accept.
  Result<bool> Allows(std::string_view bytes);

  // `bytes` must be allowed.
  void Accept(std::string_view bytes);

  [[nodiscard]] bool may_end() const { return sets_.back().may_end && partial_character_.empty(); }

 private:
  // An alternative, read up to `symbol`, that began at the set `origin`.
  struct Item {
    uint32_t symbol;
    uint32_t origin;
  };
  // The unfinished items after some number of characters.
  struct Set {
    size_t first;
    bool may_end;
  };

  [[nodiscard]] std::span<const Item> ItemsOf(size_t set) const;
  [[nodiscard]] bool Takes(Item item, char32_t first, char32_t last);
  bool Read(std::string_view text);
  bool ReadCharacter(char32_t character);
  void Add(Item item);
  void Close();

  GrammarRules grammar_;
  std::vector<Item> items_;
  std::vector<Set> sets_;
  std::string partial_character_;
  size_t work_ = 0;

  // The set being built. Its items at one symbol are chained from `latest_`, to find duplicates.
  struct Pending {
    Item item;
    size_t earlier;
  };
  std::vector<Pending> pending_;
  std::vector<size_t> latest_;
};

}  // namespace portent

#include "generate/grammar/gbnf.h"

#include <simdutf.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <optional>

#include "base/numbers.h"
#include "base/text.h"

namespace portent {
namespace {

using Symbol = GrammarRules::Symbol;
using Sequence = std::vector<Symbol>;
using CharacterClass = GrammarRules::CharacterClass;

constexpr size_t kDeepestNesting = 64;
constexpr size_t kMostUnrolled = 500'000;  // Symbols, beyond one for each byte of the text.
constexpr char32_t kLastCharacter = 0x10'FFFF;

CharacterClass Complement(CharacterClass ranges) {
  std::ranges::sort(ranges);
  CharacterClass others;
  char32_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) others.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter) others.emplace_back(next, kLastCharacter);
  return others;
}

// Which rules have some text, or with `only_empty`, the empty one. Each rule that does settles the uses of it.
std::vector<bool> FindRulesWithText(const GrammarRules& grammar, bool only_empty) {
  struct Alternative {
    uint32_t rule;
    size_t unsettled;
  };
  std::vector<Alternative> alternatives;
  std::vector<std::vector<size_t>> uses(grammar.rules.size());
  std::vector<uint32_t> settled;
  size_t unsettled = 0;
  for (const Symbol& symbol : grammar.symbols) {
    if (symbol.kind == Symbol::kRule) uses[symbol.index].push_back(alternatives.size());
    if (symbol.kind == Symbol::kRule || (symbol.kind == Symbol::kCharacter && only_empty)) ++unsettled;
    if (symbol.kind != Symbol::kEndOfRule) continue;
    if (unsettled == 0) settled.push_back(symbol.index);
    alternatives.push_back({symbol.index, std::exchange(unsettled, 0)});
  }
  std::vector<bool> has_text(grammar.rules.size());
  for (size_t i = 0; i < settled.size(); ++i) {
    const uint32_t rule = settled[i];
    if (has_text[rule]) continue;
    has_text[rule] = true;
    for (const size_t use : uses[rule]) {
      if (--alternatives[use].unsettled == 0) settled.push_back(alternatives[use].rule);
    }
  }
  return has_text;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) { Named("root"); }

  Result<GrammarRules> Parse() {
    Take("\uFEFF");
    for (SkipSpace(true); !rest_.empty(); SkipSpace(true)) {
      const std::string_view name = TakeName();
      if (name.empty()) return Expected("a rule's name");
      const uint32_t rule = Named(name);
      if (IsDefined(rule)) return RefuseAt(name, fmt::format("the rule {} is defined twice", Quoted(name)));
      SkipSpace(false);
      if (!Take("::=")) return Expected("::=");
      PORTENT_TRY(Alternatives(rule, 0));
      if (!rest_.empty() && !Take("\n") && !Take("\r")) return Expected("the end of the rule");
    }
    if (!IsDefined(GrammarRules::kRoot)) return Fail(Code::kRejected, R"(the grammar has no rule named "root")");
    for (const auto& [name, rule] : names_) {
      if (!IsDefined(rule)) return RefuseAt(name, fmt::format("the rule {} is not defined", Quoted(name)));
    }
    const std::vector<bool> has_text = FindRulesWithText(grammar_, /*only_empty=*/false);
    for (const auto& [name, rule] : names_) {
      if (!has_text[rule]) return Fail(Code::kRejected, "the grammar's rule {} can never end", Quoted(name));
    }
    const std::vector<bool> may_be_empty = FindRulesWithText(grammar_, /*only_empty=*/true);
    for (size_t rule = 0; rule < may_be_empty.size(); ++rule) grammar_.rules[rule].may_be_empty = may_be_empty[rule];
    return std::move(grammar_);
  }

 private:
  [[nodiscard]] std::unexpected<Error> RefuseAt(std::string_view place, std::string_view why) const {
    const std::string_view before(text_.begin(), place.begin());
    return Fail(Code::kRejected, "grammar line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                before.size() - before.rfind('\n'), why);
  }

  [[nodiscard]] std::unexpected<Error> Expected(std::string_view what) const {
    return RefuseAt(rest_,
                    fmt::format("expected {}, not {}", what, rest_.empty() ? "the end" : Quoted(rest_.substr(0, 12))));
  }

  bool Take(std::string_view text) { return rest_.starts_with(text) && !TakeUpTo(text.size()).empty(); }

  std::string_view TakeUpTo(size_t end) {
    const std::string_view taken = rest_.substr(0, end);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view TakeName() {
    return TakeUpTo(rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"));
  }

  void SkipSpace(bool across_lines) {
    while (!TakeUpTo(rest_.starts_with('#') ? rest_.find_first_of("\r\n")
                                            : rest_.find_first_not_of(across_lines ? " \t\r\n" : " \t"))
                .empty()) {
    }
  }

  uint32_t NewRule() {
    grammar_.rules.emplace_back();
    return static_cast<uint32_t>(grammar_.rules.size() - 1);
  }

  uint32_t Named(std::string_view name) { return names_.contains(name) ? names_[name] : names_[name] = NewRule(); }
  [[nodiscard]] bool IsDefined(uint32_t rule) const { return !grammar_.rules[rule].alternatives.empty(); }

  Symbol Define(uint32_t rule, const Sequence& alternative) {
    grammar_.rules[rule].alternatives.push_back(static_cast<uint32_t>(grammar_.symbols.size()));
    grammar_.symbols.append_range(alternative);
    grammar_.symbols.push_back({Symbol::kEndOfRule, rule});
    return {Symbol::kRule, rule};
  }

  Symbol OneOf(CharacterClass characters) {
    grammar_.classes.push_back(std::move(characters));
    return {Symbol::kCharacter, static_cast<uint32_t>(grammar_.classes.size() - 1)};
  }

  Result<void> Alternatives(uint32_t rule, size_t depth) {
    if (depth > kDeepestNesting) {
      return RefuseAt(rest_, fmt::format("groups nest deeper than {} levels", kDeepestNesting));
    }
    Sequence sequence;
    for (SkipSpace(true); !rest_.empty() && !std::string_view(")\r\n").contains(rest_[0]); SkipSpace(depth > 0)) {
      if (Take("|")) {
        Define(rule, std::exchange(sequence, {}));
        SkipSpace(true);
      } else if (!sequence.empty() && std::string_view("*+?{").contains(rest_[0])) {
        sequence.back() = PORTENT_TRY(Repeated(sequence.back()));
      } else {
        sequence.push_back(PORTENT_TRY(Item(depth)));
      }
      if (grammar_.symbols.size() > kMostUnrolled + text_.size()) {
        return RefuseAt(rest_, "it is too large once its repetitions are unrolled; lower their counts");
      }
    }
    Define(rule, sequence);
    return {};
  }

  Result<Symbol> Item(size_t depth) {
    if (Take("(")) {
      const uint32_t group = NewRule();
      PORTENT_TRY(Alternatives(group, depth + 1));
      if (!Take(")")) return Expected(")");
      return Symbol{Symbol::kRule, group};
    }
    if (Take("\"")) return Literal();
    if (Take("[")) return Class();
    if (Take(".")) return OneOf(Complement({}));
    const std::string_view name = TakeName();
    if (name.empty()) return Expected("a quoted text, a [class], a (group) or a rule's name");
    return Symbol{Symbol::kRule, Named(name)};
  }

  Result<Symbol> Literal() {
    Sequence characters;
    while (!Take("\"")) {
      const char32_t character = PORTENT_TRY(Character("\""));
      characters.push_back(OneOf({{character, character}}));
    }
    return characters.size() == 1 ? characters[0] : Define(NewRule(), characters);
  }

  Result<Symbol> Class() {
    const bool negated = Take("^");
    CharacterClass ranges;
    while (!Take("]")) {
      const char32_t first = PORTENT_TRY(Character("]"));
      const char32_t last = !rest_.starts_with("-]") && Take("-") ? PORTENT_TRY(Character("]")) : first;
      if (last < first) return RefuseAt(rest_, "a range must rise");
      ranges.emplace_back(first, last);
    }
    if (negated) ranges = Complement(std::move(ranges));
    if (ranges.empty()) return RefuseAt(rest_, "the class has no character");
    return OneOf(std::move(ranges));
  }

  Result<char32_t> Character(std::string_view closing) {
    if (rest_.empty()) return Expected(closing);
    if (!Take("\\")) {
      const std::string_view bytes = TakeUpTo(std::max(1, std::countl_one(static_cast<uint8_t>(rest_[0]))));
      char32_t character = 0;
      std::ignore = simdutf::convert_valid_utf8_to_utf32(bytes.data(), bytes.size(), &character);
      return character;
    }
    if (const size_t digits = Take("x") ? 2 : Take("u") ? 4 : Take("U") ? 8 : 0; digits > 0) {
      uint32_t code = UINT32_MAX;
      const char* end = std::from_chars(rest_.begin(), rest_.substr(0, digits).end(), code, 16).ptr;
      if (std::cmp_not_equal(end - rest_.begin(), digits) || code > kLastCharacter) return Expected("a whole escape");
      TakeUpTo(digits);
      return code;
    }
    const size_t known = rest_.empty() ? std::string_view::npos : std::string_view(R"(trn\"[]-^)").find(rest_[0]);
    if (known == std::string_view::npos) return Expected("a whole escape");
    TakeUpTo(1);
    return "\t\r\n\\\"[]-^"[known];
  }

  std::optional<size_t> TakeCount() {
    SkipSpace(true);
    const std::string_view digits = TakeUpTo(rest_.find_first_not_of("0123456789"));
    SkipSpace(true);
    return digits.empty() ? std::nullopt : std::optional(ParseNumber<size_t>(digits).value_or(SIZE_MAX));
  }

  Result<Symbol> Repeated(Symbol item) {
    if (Take("*")) return Repeat(item, 0, std::nullopt);
    if (Take("+")) return Repeat(item, 1, std::nullopt);
    if (Take("?")) return Repeat(item, 0, 1);
    Take("{");
    const auto least = TakeCount();
    if (!least) return Expected("a count");
    const auto most = Take(",") ? TakeCount() : least;
    if (!Take("}")) return Expected("}");
    if (most.value_or(*least) < *least || most.value_or(*least) > kMostRepeats) {
      return RefuseAt(rest_, fmt::format("counts must rise, and be at most {}", kMostRepeats));
    }
    return Repeat(item, *least, most);
  }

  // With no upper bound it recurses on the left, which costs the matcher the same for each character.
  Symbol Repeat(Symbol item, size_t least, std::optional<size_t> most) {
    Sequence sequence(least, item);
    if (!most) {
      const Symbol all = Define(NewRule(), sequence);
      return Define(all.index, {all, item});
    }
    Sequence more = {item};
    for (size_t count = least; count < *most; ++count) more = {item, Define(Define(NewRule(), {}).index, more)};
    if (more.size() > 1) sequence.push_back(more.back());
    return Define(NewRule(), sequence);
  }

  const std::string_view text_;
  std::string_view rest_;
  GrammarRules grammar_;
  std::map<std::string_view, uint32_t> names_;  // Each key is the name's first mention.
};

}  // namespace

Result<GrammarRules> ParseGbnf(std::string_view grammar) {
  if (!IsUtf8(grammar)) return Fail(Code::kRejected, "the grammar is not UTF-8");
  return Parser(grammar).Parse();
}

}  // namespace portent

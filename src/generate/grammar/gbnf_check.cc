#include "generate/grammar/gbnf_check.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include "base/limits.h"
#include "base/text.h"

namespace portent {
namespace {

constexpr size_t kLongestGrammar = 128 * kKiB;
constexpr size_t kDeepestNesting = 64;
constexpr size_t kLargestUnrolled = 2 * kMiB;

class Checker {
 public:
  explicit Checker(std::string_view grammar) : grammar_(grammar), rest_(grammar) {}

  Result<void> Check() {
    std::set<std::string_view> defined;
    for (SkipSpace(true); !rest_.empty(); SkipSpace(true)) {
      const std::string_view name = TakeName();
      if (name.empty()) return Expected("a rule's name");
      if (!defined.insert(name).second) {
        return RefuseAt(name, fmt::format("the rule {} is defined twice", Quoted(name)));
      }
      SkipSpace(false);
      if (!Take("::=")) return Expected("::=");
      PORTENT_TRY(Alternatives(0));
      if (!rest_.empty() && !Take("\n") && !Take("\r")) return Expected("the end of the rule");
    }
    for (const std::string_view name : used_) {
      if (!defined.contains(name)) return RefuseAt(name, fmt::format("the rule {} is not defined", Quoted(name)));
    }
    if (!defined.contains("root")) return Fail(Code::kRejected, R"(the grammar has no rule named "root")");
    return {};
  }

 private:
  [[nodiscard]] std::unexpected<Error> RefuseAt(std::string_view place, std::string_view why) const {
    const std::string_view before(grammar_.begin(), place.begin());
    return Fail(Code::kRejected, "grammar line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                before.size() - before.rfind('\n'), why);
  }

  [[nodiscard]] std::unexpected<Error> Expected(std::string_view what) const {
    return RefuseAt(rest_,
                    fmt::format("expected {}, not {}", what, rest_.empty() ? "the end" : Quoted(rest_.substr(0, 12))));
  }

  bool Take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view TakeUpTo(size_t end) {
    const std::string_view taken = rest_.substr(0, end);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view TakeName() {
    return TakeUpTo(rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"));
  }

  void SkipSpace(bool across_lines) {
    while (!TakeUpTo(rest_.starts_with('#') ? rest_.find_first_of("\r\n")
                                            : rest_.find_first_not_of(across_lines ? " \t\r\n" : " \t"))
                .empty()) {
    }
  }

  // Counts towards `unrolled_` roughly what libllama will hold for each item.
  Result<void> Alternatives(size_t depth) {
    if (depth > kDeepestNesting) {
      return RefuseAt(rest_, fmt::format("groups nest deeper than {} levels", kDeepestNesting));
    }
    size_t last = 0;
    for (SkipSpace(true); !rest_.empty() && !std::string_view(")\r\n").contains(rest_[0]); SkipSpace(depth > 0)) {
      if (Take("|")) {
        last = 0;
        SkipSpace(true);
      } else if (last > 0 && std::string_view("*+?{").contains(rest_[0])) {
        last *= std::max<size_t>(1, PORTENT_TRY(Repeats(depth)));
      } else {
        last = PORTENT_TRY(Item(depth));
      }
      if ((unrolled_ += last) > kLargestUnrolled) {
        return RefuseAt(rest_, "it is too large once its repetitions are unrolled; lower their counts");
      }
    }
    return {};
  }

  Result<size_t> Item(size_t depth) {
    const size_t size_before = rest_.size();
    if (Take("(")) {
      PORTENT_TRY(Alternatives(depth + 1));
      if (!Take(")")) return Expected(")");
      return kItemSize;
    }
    if (Take("\"")) {
      PORTENT_TRY(Characters("\""));
    } else if (Take("[")) {
      PORTENT_TRY(Characters("]"));
    } else if (!Take(".") && used_.emplace_back(TakeName()).empty()) {
      return Expected("a quoted text, a [class], a (group) or a rule's name");
    }
    return kItemSize + size_before - rest_.size();
  }

  Result<void> Characters(std::string_view closing) {
    while (!Take(closing)) {
      if (rest_.empty()) return Expected(closing);
      if (TakeUpTo(1) != "\\") continue;
      const size_t digits = Take("x") ? 2 : Take("u") ? 4 : Take("U") ? 8 : 0;
      const size_t found = std::min(rest_.find_first_not_of("0123456789abcdefABCDEF"), rest_.size());
      if (digits > 0 ? found < digits : rest_.find_first_of(R"(trn\"[])") != 0) return Expected("a whole escape");
      TakeUpTo(1);
    }
    return {};
  }

  std::optional<size_t> TakeCount(size_t depth) {
    SkipSpace(depth > 0);
    const std::string_view digits = TakeUpTo(rest_.find_first_not_of("0123456789"));
    SkipSpace(depth > 0);
    size_t count = SIZE_MAX;
    std::from_chars(digits.begin(), digits.end(), count);
    return digits.empty() ? std::nullopt : std::optional(count);
  }

  Result<size_t> Repeats(size_t depth) {
    if (TakeUpTo(1) != "{") return 1;
    const auto least = TakeCount(depth);
    if (!least) return Expected("a count");
    const size_t most = (Take(",") ? TakeCount(depth) : least).value_or(*least);
    if (!Take("}")) return Expected("}");
    if (most < *least || most > kMostRepeats) {
      return RefuseAt(rest_, fmt::format("counts must rise, and be at most {}", kMostRepeats));
    }
    return most;
  }

  static constexpr size_t kItemSize = 16;
  const std::string_view grammar_;
  std::string_view rest_;
  std::vector<std::string_view> used_;
  size_t unrolled_ = 0;
};

}  // namespace

Result<void> CheckGbnf(std::string_view grammar) {
  if (grammar.size() > kLongestGrammar) {
    return Fail(Code::kRejected, "the grammar has {} bytes, and may have {}", grammar.size(), kLongestGrammar);
  }
  if (grammar.contains('\0') || !IsUtf8(grammar)) {
    return Fail(Code::kRejected, "the grammar must be UTF-8, with no zero byte");
  }
  return Checker(grammar).Check();
}

}  // namespace portent

#include "generate/grammar/grammar.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <regex>

#include "generate/grammar/number_range.h"

namespace portent {
namespace {

Grammar Compile(std::string_view gbnf) { return Grammar(ParseGbnf(gbnf).value()); }

// A byte at a time, so that characters are split.
bool Matches(std::string_view gbnf, std::string_view text) {
  Grammar grammar = Compile(gbnf);
  for (const char& byte : text) {
    if (!grammar.Allows({&byte, 1}).value()) return false;
    grammar.Accept({&byte, 1});
  }
  return grammar.may_end();
}

// An expression that means the same in GBNF and as a regular expression.
std::string RandomExpression(int depth) {
  const int form = depth == 0 ? 0 : *rc::gen::inRange(0, 4);
  if (form == 0) return *rc::gen::element<std::string>("[a]", "[b]", "[^a]", "[b-c]", "()");
  const std::string first = RandomExpression(depth - 1);
  if (form == 1) return first + RandomExpression(depth - 1);
  if (form == 2) return fmt::format("({}|{})", first, RandomExpression(depth - 1));
  return fmt::format("({}){}", first, *rc::gen::element<std::string>("*", "+", "?", "{2}", "{1,3}", "{0,2}", "{2,}"));
}

RC_GTEST_PROP(Grammar, MatchesWhatARegularExpressionMatches, ()) {
  const std::string expression = RandomExpression(3);
  for (int i = 0; i < 20; ++i) {
    const auto text = *rc::gen::resize(5, rc::gen::container<std::string>(rc::gen::element('a', 'b', 'c')));
    RC_ASSERT(Matches("root ::= " + expression, text) == std::regex_match(text, std::regex(expression)));
  }
}

RC_GTEST_PROP(Grammar, ANumberRangeHoldsExactlyItsIntegers, (int32_t a, int32_t b)) {
  const auto [least, most] = std::minmax<int64_t>({a, b});
  for (const int64_t number :
       {least - 1, least, most, most + 1, int64_t{0}, *rc::gen::inRange(least - 99, most + 99)}) {
    RC_ASSERT(Matches("root ::= " + NumberRange(least, most, false), std::to_string(number)) ==
              (number >= least && number <= most));
  }
}

TEST(Grammar, TakesLeftRecursionEvenBehindAnEmptyRule) {
  constexpr std::string_view kGrammar = "root ::= x \"b\" | \"a\"\nx ::= y root\ny ::= z\nz ::= \"\"";
  EXPECT_TRUE(Matches(kGrammar, "abbb"));
  EXPECT_FALSE(Matches(kGrammar, "bab"));
}

TEST(Grammar, ReadingsThatDoubleWithEachCharacterCostLittle) {
  EXPECT_TRUE(Matches(R"(root ::= "a" root "b" | "a" root "c" | "")", std::string(500, 'a') + std::string(500, 'c')));
}

TEST(Grammar, AllowsOnlyBytesThatCanBecomeAnAllowedCharacter) {
  EXPECT_TRUE(Matches("root ::= [é-ü] .", "ö🙂"));
  EXPECT_EQ(Compile("root ::= [é-ü]").Allows("\xC4"), false);
  for (const char* bytes : {"\x80", "\xC0", "\xC0\xA2", "\xE0\x9F", "\xED\xA0", "\xF4\x90", "\xF8", "\xE2 "}) {
    EXPECT_EQ(Compile("root ::= .*").Allows(bytes), false) << testing::PrintToString(bytes);
  }
}

TEST(Grammar, GivesUpWhenOneTokenTakesTooMuchWork) {
  EXPECT_FALSE(Compile(R"(root ::= root root | "a")").Allows(std::string(5000, 'a')).has_value());
}

}  // namespace
}  // namespace portent

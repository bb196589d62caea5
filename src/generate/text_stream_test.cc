#include "generate/text_stream.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/text.h"

namespace portent {
namespace {

std::string Join(TextStream stream, const std::vector<std::string>& pieces) {
  std::string all;
  for (const std::string& piece : pieces) {
    const std::string chunk = stream.stopped() ? "" : stream.Add(piece);
    EXPECT_TRUE(IsUtf8(chunk));
    all += chunk;
  }
  return all + stream.Flush();
}

TEST(TextStream, AStopStringOverSeveralTokensIsNeverSent) {
  EXPECT_EQ(Join(TextStream({"two three"}), {"one", " two", " three", " four"}), "one ");
}

TEST(TextStream, ANearMatchIsSentOnceAtTheEnd) {
  EXPECT_EQ(Join(TextStream({"green!"}), {"red", " green"}), "red green");
}

TEST(TextStream, HalfACharacterAtTheEndBecomesOneReplacement) {
  EXPECT_EQ(Join(TextStream({}), {"a", "\xF0", "\x9F"}), "a\uFFFD");
}

RC_GTEST_PROP(TextStream, ChunksJoinToTheTextBeforeTheStopHoweverItIsCut, ()) {
  const auto text_of = [](const std::vector<std::string>& letters) {
    return fmt::format("{}", fmt::join(letters, ""));
  };
  const auto letters = rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>("a", "b", "é", "🙂"));
  const std::string text = text_of(*letters);
  const std::string stop = text_of(*rc::gen::nonEmpty(rc::gen::resize(4, letters)));
  std::vector<std::string> pieces;
  for (size_t at = 0; at < text.size(); at += pieces.back().size()) {
    pieces.push_back(text.substr(at, *rc::gen::inRange(1, 6)));
  }
  RC_ASSERT(Join(TextStream({stop}), pieces) == text.substr(0, text.find(stop)));
}

}  // namespace
}  // namespace portent

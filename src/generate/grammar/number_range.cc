#include "generate/grammar/number_range.h"

#include <fmt/ranges.h>

#include <vector>

namespace portent {
namespace {

std::string AnyOf(const std::vector<std::string>& choices) { return fmt::format("({})", fmt::join(choices, " | ")); }

// Strings of as many digits as `low` and `high`, between them.
std::string Digits(std::string_view low, std::string_view high) {
  if (low.empty()) return "";
  const std::string zeros(low.size() - 1, '0');
  const std::string nines(low.size() - 1, '9');
  const auto starting = [](char digit, const std::string& rest) { return fmt::format("[{}] {}", digit, rest); };
  if (low[0] == high[0]) return starting(low[0], Digits(low.substr(1), high.substr(1)));

  std::vector<std::string> choices;
  char first = low[0];
  char last = high[0];
  if (low.substr(1) != zeros) choices.push_back(starting(first++, Digits(low.substr(1), nines)));
  if (high.substr(1) != nines) choices.push_back(starting(last--, Digits(zeros, high.substr(1))));
  if (first <= last) {
    choices.push_back(
        fmt::format("[{}-{}]{}", first, last, zeros.empty() ? "" : fmt::format(" [0-9]{{{}}}", zeros.size())));
  }
  return AnyOf(choices);
}

std::string Wholes(int64_t least, int64_t most) {
  const std::string low = std::to_string(least);
  const std::string high = std::to_string(most);
  if (low.size() == high.size()) return Digits(low, high);
  std::vector<std::string> choices = {Digits(low, std::string(low.size(), '9')),
                                      Digits("1" + std::string(high.size() - 1, '0'), high)};
  if (low.size() + 1 < high.size()) choices.push_back(fmt::format("[1-9] [0-9]{{{},{}}}", low.size(), high.size() - 2));
  return AnyOf(choices);
}

std::string Magnitudes(int64_t least, int64_t most, bool fractions) {
  if (!fractions) return Wholes(least, most);
  std::vector<std::string> choices = {fmt::format(R"("{}" ".0"?)", most)};
  if (least < most) choices.push_back(Wholes(least, most - 1) + R"( ("." [0-9]{1,15})?)");
  return AnyOf(choices);
}

}  // namespace

std::string NumberRange(int64_t least, int64_t most, bool fractions) {
  std::vector<std::string> choices;
  if (most >= 0) choices.push_back(Magnitudes(std::max<int64_t>(least, 0), most, fractions));
  if (least < 0) {
    choices.push_back(R"("-" )" + Magnitudes(std::max<int64_t>(-most, fractions ? 0 : 1), -least, fractions));
  }
  return AnyOf(choices);
}

}  // namespace portent

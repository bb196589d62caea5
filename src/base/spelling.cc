#include "base/spelling.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <ranges>
#include <utility>
#include <vector>

#include "base/text.h"

namespace portent {
namespace {

// Letters added, left out, changed, or swapped with the next. Each row has the counts for a longer start of `a`.
size_t CountSlips(std::string_view a, std::string_view b) {
  std::vector<size_t> older;
  auto last = std::views::iota(size_t{0}, b.size() + 1) | std::ranges::to<std::vector>();
  for (size_t i = 0; i < a.size(); ++i) {
    std::vector<size_t> row = {i + 1};
    for (size_t j = 0; j < b.size(); ++j) {
      const bool swapped = i > 0 && j > 0 && a[i] != b[j] && a[i] == b[j - 1] && a[i - 1] == b[j];
      const size_t changed = (swapped ? std::min(older[j - 1], last[j]) : last[j]) + (a[i] == b[j] ? 0 : 1);
      row.push_back(std::min({changed, last[j + 1] + 1, row[j] + 1}));
    }
    older = std::exchange(last, std::move(row));
  }
  return last.back();
}

}  // namespace

std::string DidYouMean(std::string_view typed, std::span<const std::string> names) {
  constexpr size_t kLongestName = 64;
  constexpr size_t kTellingPart = 3;
  if (typed.size() < 2 || typed.size() > kLongestName) return "";
  const std::string wanted = boost::to_lower_copy(std::string(typed));
  const size_t most_slips = std::clamp<size_t>(wanted.size() / 3, 1, 3);
  const auto slips = [&](const std::string& name) {
    const std::string known = boost::to_lower_copy(name);
    const bool may_be_close = known.size() <= wanted.size() + most_slips && wanted.size() <= known.size() + most_slips;
    const size_t distance = may_be_close ? CountSlips(wanted, known) : SIZE_MAX;
    return wanted.size() >= kTellingPart && known.contains(wanted) ? std::min(distance, most_slips) : distance;
  };
  const auto nearest = std::ranges::min_element(names, {}, slips);
  if (nearest == names.end() || slips(*nearest) > most_slips) return "";
  return fmt::format("; did you mean {}?", Quoted(*nearest));
}

}  // namespace portent

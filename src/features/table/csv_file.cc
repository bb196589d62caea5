#include "features/table/csv_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <numeric>
#include <ranges>

#include "base/text.h"

namespace portent {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr size_t kNowhere = CsvLayout::kNowhere;

// As pandas heads the columns of an array.
bool CountsFromZero(std::span<const std::string_view> values) {
  return values.size() > 2 &&
         std::ranges::equal(values, std::views::iota(size_t{0}, values.size()), {}, {}, fmt::to_string<size_t>);
}

// How pandas and Python's csv write a missing value in a file of one column, so that it isn't lost as an empty line.
bool IsLoneEmptyValue(std::string_view line, size_t columns) { return columns == 1 && Trimmed(line) == R"("")"; }

bool HasSpaceAfterEach(char separator, std::string_view line) {
  const auto is_spaced = [](auto field) { return field.empty() || field.front() == ' '; };
  return line.contains(std::string{separator, ' '}) &&
         std::ranges::all_of(line | std::views::split(separator) | std::views::drop(1), is_spaced);
}

}  // namespace

Result<void> CheckUtf8(std::string_view line, const Place& place) {
  if (!IsUtf8(line)) return place.Reject("is not UTF-8; save the file as UTF-8");
  return {};
}

Result<bool> CsvFile::MatchHeader(Fields names) {
  const auto find = [&](std::string_view wanted) -> Result<size_t> {
    const auto matches = [&](std::string_view name) { return boost::iequals(Trimmed(name), wanted); };
    const auto count = std::ranges::count_if(names, matches);
    if (count == 0) return kNowhere;
    if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
    if (std::ranges::count(names, wanted) == 1) return std::ranges::find(names, wanted) - names.begin();
    return Fail(Code::kInvalid, "{} has {} columns named {}; keep one", lines_.Where(), count, Quoted(wanted));
  };
  layout_.fields = names.size();
  layout_.key_source = PORTENT_TRY(find(key_name_));
  std::vector<size_t>& sources = layout_.sources;
  sources.clear();
  if (!table_.has_names()) {
    for (size_t field = 0; field < names.size(); ++field) {
      if (field != layout_.key_source) sources.push_back(field);
    }
    return sources.size() == table_.width() && table_.columns[0].is_numeric() &&
           std::ranges::none_of(names, LooksNumeric);
  }
  for (const Column& column : table_.columns) {
    const size_t first = PORTENT_TRY(find(column.name));
    if (first == kNowhere ? column.is_required() : first + column.size > names.size()) return false;
    for (size_t i = 0; i < column.size; ++i) sources.push_back(first == kNowhere ? kNowhere : first + i);
  }
  return std::ranges::min(sources) != kNowhere;
}

// Only a number shows that a line is no header.
bool CsvFile::MatchRow() {
  layout_.fields = table_.width();
  if (!layout_.Fits(record_)) return false;
  layout_.sources.resize(table_.width());
  std::ranges::iota(layout_.sources, 0);
  const Column* key = table_.Find(key_name_);
  layout_.key_source = key != nullptr ? key->first : kNowhere;
  const std::vector<std::string_view> values = record_.Fields();
  return std::ranges::any_of(table_.columns, [&](const Column& column) {
    return column.is_numeric() && std::ranges::any_of(Fields(values).subspan(column.first, column.size), LooksNumeric);
  });
}

// Tries the separator that makes the most fields first, and takes up the one that works.
Result<CsvFile::Start> CsvFile::Classify(std::string_view line, std::string_view separators) {
  std::string ranked(separators);
  std::ranges::stable_sort(ranked, std::greater(), [&](char separator) { return std::ranges::count(line, separator); });
  for (const char separator : ranked) {
    record_ = CsvRecord(layout_.separator = separator, CsvLayout::kMostFields);
    const Result<bool> complete = record_.Start(line);
    if (!complete || record_.count() > CsvLayout::kMostFields) continue;
    if (*complete && PORTENT_TRY(MatchHeader(Fields(record_.Fields()).first(record_.CountFilled())))) {
      return Start::kHeader;
    }
    if (MatchRow()) return Start::kRow;
  }
  return Start::kNeither;
}

void CsvFile::RemarkOnHeader(std::vector<std::string>& remarks) const {
  if (!table_.has_names()) {
    remarks.push_back(fmt::format(
        "{}: the model's columns have no names, so these are taken in this order; name them in portent.toml to have "
        "the header matched",
        lines_.Where()));
  }
  std::vector<bool> used(layout_.fields);
  for (const size_t source : layout_.sources) {
    if (source != kNowhere) used[source] = true;
  }
  std::vector<std::string> others;
  for (size_t field = 0; field < layout_.fields; ++field) {
    if (!used[field] && field != layout_.key_source) others.push_back(Quoted(record_[field]));
  }
  if (others.empty()) return;
  remarks.push_back(fmt::format("{}: the model does not take {}", lines_.Where(), fmt::join(others, ", ")));
}

Result<std::vector<std::string>> CsvFile::Open() {
  constexpr size_t kMostTitles = 20;
  std::string separators(kSeparators);
  std::vector<std::string> titles;
  bool may_be_rows = false;
  while (true) {
    const Lines::Bookmark before(lines_);
    const std::optional<std::string_view> line = PORTENT_TRY(lines_.Next());
    if (!line) break;
    PORTENT_TRY(CheckUtf8(*line, Place(lines_.Where())));
    const bool is_empty_value = IsLoneEmptyValue(*line, table_.width());
    if (!is_empty_value && line->find_first_not_of(",;\t| \"") == std::string_view::npos) continue;
    if (line->size() == 5 && line->starts_with("sep=")) {
      separators = line->substr(4);
      continue;
    }
    const Start start = PORTENT_TRY(Classify(*line, separators));
    // Above a row, a line may be a header with other names or in another order, or a row with a mistake.
    const bool doubtful = may_be_rows || (table_.has_names() && !titles.empty());
    if (start == Start::kRow ? doubtful : titles.size() == kMostTitles || (start == Start::kHeader && may_be_rows))
      break;
    if (start == Start::kNeither) {
      titles.push_back(fmt::format("{}, {}", lines_.Where(), Quoted(*line)));
      const std::string_view first = line->substr(0, line->find_first_of(separators));
      may_be_rows = may_be_rows || is_empty_value || (first.size() < line->size() && LooksNumeric(first));
      continue;
    }
    layout_.spaced = HasSpaceAfterEach(layout_.separator, *line);
    for (std::string& title : titles) title += ", is taken for a title";
    if (start == Start::kHeader) {
      RemarkOnHeader(titles);
    } else if (CountsFromZero(record_.Fields())) {
      return Fail(Code::kInvalid, "{} counts from 0, so it may be a header or a row; put a header of words first",
                  lines_.Where());
    } else {
      before.GoBack();
    }
    return titles;
  }
  layout_.sources.assign(table_.width(), kNowhere);
  if (titles.empty()) return titles;
  return Fail(Code::kInvalid, "{}, is neither a header nor a row for this model, which takes {}{}", titles[0],
              table_.Describe(), table_.has_names() ? "" : "; remove the others, or name them in portent.toml");
}

Result<void> CsvFile::ForeseeDecimal() {
  const Lines::Bookmark start(lines_);
  CsvRows rows = Rows();
  for (const uint64_t end = lines_.offset() + kMiB;
       rows.has_numbers() && rows.decimal() == DecimalMark::kUnknown && lines_.offset() < end;) {
    const Result<std::optional<std::string_view>> record = Next();
    if (!record && record.error().code == Code::kInternal) return std::unexpected(record.error());
    if (!record || !*record) break;
    std::ignore = rows.Read(**record, Place(""));  // A fault is reported when its turn comes.
  }
  layout_.decimal = rows.decimal();
  start.GoBack();
  return {};
}

// If the lines that follow don't make a sound record with it, `first` has a stray quote, and they stand by themselves.
// So they do if there are many and all look like rows, as between two stray quotes.
std::string_view CsvFile::JoinLines(std::string_view first) {
  constexpr size_t kLongest = 16 * kMiB;
  constexpr size_t kManyRows = 8;
  joined_ = first;
  const Lines::Bookmark second(lines_);
  bool like_rows = layout_.fields > 1;
  for (size_t count = 1; record_.count() <= layout_.fields && joined_.size() <= kLongest; ++count) {
    const std::optional<std::string_view> line = lines_.Next().value_or(std::nullopt);
    if (!line) break;
    joined_.append("\n").append(*line);
    like_rows = like_rows && std::cmp_equal(std::ranges::count(*line, layout_.separator) + 1, layout_.fields);
    const Result<bool> complete = record_.Continue(*line);
    if (complete == true && layout_.Fits(record_) && !(like_rows && count >= kManyRows)) return joined_;
    if (complete != false) break;
  }
  second.GoBack();
  return std::string_view(joined_).substr(0, first.size());
}

Result<std::optional<std::string_view>> CsvFile::Next() {
  const auto is_filler = [&](char c) { return c == layout_.separator || c == ' ' || c == '\t'; };
  while (true) {
    number_ = lines_.number() + 1;
    const std::optional<std::string_view> line = PORTENT_TRY(lines_.Next());
    if (!line) return line;
    if (std::ranges::all_of(*line, is_filler)) continue;
    if (!line->contains('"') || IsLoneEmptyValue(*line, layout_.fields)) return line;
    const Result<bool> complete = record_.Start(*line);
    if (complete == false) return JoinLines(*line);
    if (!complete || record_.CountFilled() > 0) return line;
  }
}

}  // namespace portent

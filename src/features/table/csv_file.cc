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

bool IsBlank(std::string_view field) { return Trimmed(field).empty(); }

// Spreadsheets leave empty fields at the ends of rows.
std::span<std::string> WithoutBlankEnd(std::span<std::string> fields) {
  while (!fields.empty() && IsBlank(fields.back())) fields = fields.first(fields.size() - 1);
  return fields;
}

// As in 1,234 and 12.500, where the mark may as well group thousands.
bool MayGroupThousands(std::string_view number, char mark) {
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  const size_t at = number.find(mark);
  return at >= 1 && at <= 3 && number.size() == at + 4 && !number.starts_with('0');
}

// As pandas heads the columns of an array.
bool CountsFromZero(std::span<std::string> values) {
  return values.size() > 2 &&
         std::ranges::equal(values, std::views::iota(size_t{0}, values.size()), {}, {}, fmt::to_string<size_t>);
}

}  // namespace

Result<bool> CsvFile::MatchHeader(std::span<std::string> names) {
  const auto find = [&](std::string_view wanted) -> Result<size_t> {
    const auto matches = [&](const std::string& name) { return boost::iequals(Trimmed(name), wanted); };
    const auto count = std::ranges::count_if(names, matches);
    if (count == 0) return kNowhere;
    if (count == 1) return std::ranges::find_if(names, matches) - names.begin();
    if (std::ranges::count(names, wanted) == 1) return std::ranges::find(names, wanted) - names.begin();
    return Fail(Code::kInvalid, "{} has {} columns named {}; keep one", lines_.Where(), count, Quoted(wanted));
  };
  key_source_ = PORTENT_TRY(find(key_name_));
  sources_.clear();
  if (!table_.has_names()) {
    for (size_t field = 0; field < names.size(); ++field) {
      if (field != key_source_) sources_.push_back(field);
    }
    return sources_.size() == table_.width() && table_.columns[0].is_numeric() &&
           std::ranges::none_of(names, LooksNumeric);
  }
  for (const Column& column : table_.columns) {
    const size_t first = PORTENT_TRY(find(column.name));
    if (first == kNowhere ? column.is_required() : first + column.size > names.size()) return false;
    for (size_t i = 0; i < column.size; ++i) sources_.push_back(first == kNowhere ? kNowhere : first + i);
  }
  return std::ranges::min(sources_) != kNowhere;
}

// Only a number shows that a line is no header.
bool CsvFile::MatchRow(std::span<std::string> values) {
  if (values.size() < table_.width() || WithoutBlankEnd(values).size() > table_.width()) return false;
  sources_.resize(table_.width());
  std::ranges::iota(sources_, 0);
  const Column* key = table_.Find(key_name_);
  key_source_ = key != nullptr ? key->first : kNowhere;
  return std::ranges::any_of(table_.columns, [&](const Column& column) {
    return column.is_numeric() && std::ranges::any_of(values.subspan(column.first, column.size), LooksNumeric);
  });
}

// Tries the separator that makes the most fields first, and takes up the one that works.
Result<CsvFile::Start> CsvFile::Classify(std::string_view line, std::string_view separators) {
  std::string ranked(separators);
  std::ranges::stable_sort(ranked, std::greater(), [&](char separator) { return std::ranges::count(line, separator); });
  for (const char separator : ranked) {
    record_ = CsvRecord(separator_ = separator, kMostFields);
    const Result<bool> complete = record_.Feed(line);
    if (!complete) continue;
    const std::span<std::string> names = WithoutBlankEnd(record_.fields());
    fields_ = names.size();
    if (*complete && PORTENT_TRY(MatchHeader(names))) return Start::kHeader;
    fields_ = table_.width();
    if (MatchRow(record_.fields())) return Start::kRow;
  }
  return Start::kNeither;
}

void CsvFile::RemarkOnHeader(std::vector<std::string>& remarks) {
  if (!table_.has_names()) {
    remarks.push_back(fmt::format(
        "{}: the model's columns have no names, so these are taken in this order; name them in portent.toml to have "
        "the header matched",
        lines_.Where()));
  }
  std::vector<bool> used(fields_);
  for (const size_t source : sources_) {
    if (source != kNowhere) used[source] = true;
  }
  std::vector<std::string> others;
  for (size_t field = 0; field < fields_; ++field) {
    if (!used[field] && field != key_source_) others.push_back(Quoted(record_.fields()[field]));
  }
  if (others.empty()) return;
  remarks.push_back(fmt::format("{}: the model does not take {}", lines_.Where(), fmt::join(others, ", ")));
}

Result<std::vector<std::string>> CsvFile::Open() {
  constexpr size_t kMostTitles = 20;
  std::string separators(kSeparators);
  std::vector<std::string> titles;
  bool may_be_rows = false;
  while (const std::optional<std::string_view> line = PORTENT_TRY(lines_.Next())) {
    if (line->find_first_not_of(",;\t| \"") == std::string_view::npos) continue;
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
      may_be_rows = may_be_rows || (first.size() < line->size() && LooksNumeric(first));
      continue;
    }
    for (std::string& title : titles) title += ", is taken for a title";
    if (start == Start::kHeader) {
      RemarkOnHeader(titles);
    } else if (CountsFromZero(record_.fields())) {
      return Fail(Code::kInvalid, "{} counts from 0, so it may be a header or a row; put a header of words first",
                  lines_.Where());
    } else {
      record_ = CsvRecord(separator_, kMostFields);
      lines_.Unread();
    }
    return titles;
  }
  if (titles.empty()) return titles;
  return Fail(Code::kInvalid, "{}, is neither a header nor a row for this model, which takes {}{}", titles[0],
              table_.Describe(), table_.has_names() ? "" : "; remove the others, or name them in portent.toml");
}

Result<bool> CsvFile::ReadRecord() {
  size_t size = 0;
  while (const std::optional<std::string_view> line = PORTENT_TRY(lines_.Next())) {
    if (size == 0) where_ = lines_.Where();
    size += line->size() + 1;
    if (!PORTENT_TRY(Place(where_).Blame(record_.Feed(*line)))) {
      if (size > lines_.longest()) break;
    } else if (WithoutBlankEnd(record_.fields()).empty()) {
      size = 0;
    } else {
      return true;
    }
  }
  if (size == 0) return false;
  return Place(where_).Reject("has a quote that is never closed");
}

// Where commas don't separate fields they may be decimal. The first number that can be read only one way settles it.
Result<void> CsvFile::UsePoint(std::string& number) {
  const std::string_view text = Trimmed(number);
  const char mark = text.contains(',') ? ',' : '.';
  if (!text.contains(mark) || !LooksNumeric(text)) return {};
  const Decimal shown = mark == ',' ? Decimal::kComma : Decimal::kPoint;
  if (decimal_ == Decimal::kUnknown && !MayGroupThousands(text, mark)) decimal_ = shown;
  if (decimal_ == Decimal::kUnknown && mark == '.') {
    if (doubtful_.empty()) doubtful_ = text;
    return {};
  }
  if (decimal_ != shown || (shown == Decimal::kComma && !doubtful_.empty())) {
    return Place(where_).Reject(
        "has {}, and it is unclear which of comma and point is decimal in this file; save it without thousands "
        "separators, and say which with --decimal",
        Quoted(text));
  }
  std::ranges::replace(number, ',', '.');
  return {};
}

Result<bool> CsvFile::Next() {
  if (!PORTENT_TRY(ReadRecord())) return false;
  const std::span<std::string> fields = record_.fields();
  if (fields.size() < fields_ || WithoutBlankEnd(fields).size() > fields_) {
    return Place(where_).Reject("has {} values, but the file has {} columns; quote any value that holds a {:?}",
                                record_.count(), fields_, separator_);
  }
  const auto cell = [&](size_t source) {
    return source == kNowhere ? Cell() : Cell{Cell::Kind::kUntyped, fields[source]};
  };
  for (const Column& column : table_.columns) {
    for (size_t i = column.first; i < column.first + column.size; ++i) {
      if (column.input && column.is_numeric() && sources_[i] != kNowhere) PORTENT_TRY(UsePoint(fields[sources_[i]]));
      cells_[i] = cell(sources_[i]);
    }
  }
  key_ = cell(key_source_);
  return true;
}

}  // namespace portent

#include "features/table/csv_rows.h"

#include "base/text.h"

namespace portent {
namespace {

// As in 1,234 and 12.500, where the mark may as well group thousands.
bool MayGroupThousands(std::string_view number, size_t mark) {
  const size_t sign = number.starts_with('-') || number.starts_with('+') ? 1 : 0;
  return mark >= sign + 1 && mark <= sign + 3 && number.size() == mark + 4 && number[sign] != '0';
}

}  // namespace

CsvRows::CsvRows(const Table& table, CsvLayout layout)
    : layout_(std::move(layout)),
      record_(layout_.separator, CsvLayout::kMostFields, layout_.spaced),
      cells_(table.width()) {
  for (const Column& column : table.columns) {
    if (!column.input || !column.is_numeric() || layout_.sources[column.first] == CsvLayout::kNowhere) continue;
    numbers_.append_range(std::span(layout_.sources).subspan(column.first, column.size));
  }
}

// Where commas don't separate fields they may be decimal. The first number that can be read only one way settles it.
Result<void> CsvRows::UsePoint(std::string_view number, const Place& place) {
  using enum DecimalMark;
  const std::string_view text = Trimmed(number);
  const size_t comma = text.find(',');
  const size_t mark = comma != std::string_view::npos ? comma : text.find('.');
  if (mark == std::string_view::npos) return {};
  const DecimalMark shown = mark == comma ? kComma : kPoint;
  DecimalMark& decimal = layout_.decimal;
  if (decimal == kUnknown && shown == kPoint && MayGroupThousands(text, mark)) {
    guessed_point_ = guessed_point_ || LooksNumeric(text);
    return {};
  }
  const auto is_expected = [&] { return decimal == shown && (shown == kPoint || !guessed_point_); };
  if (!is_expected()) {
    if (!LooksNumeric(text)) return {};
    if (decimal == kUnknown && !MayGroupThousands(text, mark)) decimal = shown;
  }
  if (!is_expected()) {
    return place.Reject(
        "has {}, and it is unclear which of comma and point is decimal in this file; save it without thousands "
        "separators, and say which with --decimal",
        Quoted(text));
  }
  if (shown == kComma) record_.Overwrite(text[mark], '.');
  return {};
}

Result<void> CsvRows::Read(std::string_view record, const Place& place) {
  if (!PORTENT_TRY(place.Blame(record_.Start(record)))) return place.Reject("has a quote that is never closed");
  if (!layout_.Fits(record_)) {
    return place.Reject("has {} values, but the file has {} columns; quote any value that holds a {:?}",
                        record_.count(), layout_.fields, layout_.separator);
  }
  if (MayHoldComma(record) || layout_.decimal == DecimalMark::kComma || MaySettleDecimal(record)) {
    for (const size_t field : numbers_) PORTENT_TRY(UsePoint(record_[field], place));
  }
  const auto cell = [&](size_t source) {
    return source == CsvLayout::kNowhere ? Cell() : Cell{Cell::Kind::kUntyped, record_[source]};
  };
  std::ranges::transform(layout_.sources, cells_.begin(), cell);
  key_ = cell(layout_.key_source);
  return {};
}

}  // namespace portent

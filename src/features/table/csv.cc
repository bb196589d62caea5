#include "features/table/csv.h"

namespace portent {

void CsvRecord::SkipSpaces(std::string_view& rest) const {
  while (rest.starts_with(' ') && separator_ != ' ') rest.remove_prefix(1);
}

// Reads a bare field whole, and a quoted one up to its opening quote.
void CsvRecord::StartField(std::string_view& rest) {
  if (std::min(count_++, most_kept_) == fields_.size()) fields_.emplace_back();
  std::string_view unspaced = rest;
  SkipSpaces(unspaced);
  in_quotes_ = unspaced.starts_with('"');
  field() = rest.substr(0, in_quotes_ ? 0 : rest.find(separator_));
  rest = in_quotes_ ? unspaced.substr(1) : rest.substr(field().size());
}

void CsvRecord::ReadQuoted(std::string_view& rest) {
  while (in_quotes_) {
    const size_t quote = rest.find('"');
    field() += rest.substr(0, quote);
    if (quote == std::string_view::npos) return;
    rest.remove_prefix(quote + 1);
    in_quotes_ = rest.starts_with('"');
    if (in_quotes_) field() += '"';
    in_quotes_ ? rest.remove_prefix(1) : SkipSpaces(rest);
  }
}

Result<bool> CsvRecord::Feed(std::string_view line) {
  if (in_quotes_) {
    field() += '\n';
  } else {
    count_ = 0;
    StartField(line);
  }
  while (true) {
    ReadQuoted(line);
    if (in_quotes_ || line.empty()) return !in_quotes_;
    if (line[0] != separator_) {
      return Fail(Code::kRejected, "has text after the closing quote of value {}; write a quote inside one twice",
                  count_);
    }
    line.remove_prefix(1);
    StartField(line);
  }
}

}  // namespace portent

#include "formats/instance_file.h"

#include <boost/algorithm/string/predicate.hpp>

#include "formats/json_record.h"
#include "formats/tf_record.h"

namespace portent {

using enum FileFormat;

Result<FileFormat> InstanceFile::ChooseFormat() {
  constexpr size_t kEnoughToTell = 16;
  // The writer of a pipe may want an answer to its first line before it sends more.
  const bool has_line = PORTENT_TRY(lines_.Peek(1)).contains('\n');
  const std::string_view start = PORTENT_TRY(lines_.Peek(has_line ? 1 : kEnoughToTell));
  if (StartsTfRecord(start)) return kTfRecord;
  if (!ImageKind(start).empty()) return kImage;
  std::string_view name = lines_.name();
  if (boost::iends_with(name, ".gz")) name = name.substr(0, name.rfind('.'));
  const auto is_named = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view ending) { return boost::iends_with(name, ending); });
  };
  if (is_named({".tfrecord", ".tfrecords"})) return kTfRecord;
  if (is_named({".jpg", ".jpeg", ".png", ".webp"})) return kImage;
  if (is_named({".csv", ".tsv"})) return kCsv;
  const bool is_named_json = is_named({".jsonl", ".ndjson", ".json"});
  const bool takes_lines = model_.text || !model_.obstacle.empty() || (model_.table && model_.table->is_one_text());
  if (takes_lines && (is_named({".txt"}) || (options_.prefers_text && !is_named_json))) return kText;

  const std::string_view text = Trimmed(WithoutByteOrderMark(PORTENT_TRY(lines_.Peek(1))));
  if (text.starts_with('{') && is_named({".json"}) && text.contains(R"("instances")")) return kRequest;
  if (text.starts_with('{') && Trimmed(text.substr(1)).starts_with(R"("instances")")) return kRequest;
  if (const std::string_view first = Trimmed(text.substr(0, text.find_first_of("\r\n")));
      first == "[" || first == "{") {
    return Fail(
        Code::kInvalid,
        R"({} spreads one JSON value over several lines; put each instance on a line, or wrap a list of them as {{"instances": [...]}})",
        lines_.name());
  }
  if (is_named_json || text.starts_with('{') || text.starts_with('[')) return kJsonLines;
  return takes_lines ? kText : model_.table ? kCsv : kJsonLines;
}

Result<void> InstanceFile::CheckSuitsModel() {
  const FileFormat format = *options_.format;
  if (format == kImage || format == kTfRecord) return {};
  // Past its first line, most of a file in UTF-16 would pass for UTF-8.
  constexpr size_t kFirstCharacters = 8;
  const std::string_view start = PORTENT_TRY(lines_.Peek(1)).substr(0, kFirstCharacters);
  if (start.contains('\0') || start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    return Fail(Code::kRejected, "{} line 1 is not UTF-8; save the file as UTF-8", lines_.name());
  }
  const bool takes_it = model_.text || (model_.table && (format != kText || model_.table->is_one_text()));
  if ((format == kCsv || format == kText) && !takes_it) {
    return Fail(Code::kInvalid, "the model cannot take the lines of {}; {}", lines_.name(),
                model_.obstacle.empty() ? "give it JSON, or declare its columns in portent.toml" : model_.obstacle);
  }
  return {};
}

Result<void> InstanceFile::SplitRequest() {
  static constexpr Field<InstanceFile> kFields[] = {
      {"instances", [](FieldValue in, InstanceFile& file) {
         return ReadList(in, [&](FieldValue item) { return ReadJsonText(item, file.listed_.emplace_back()); });
       }}};
  const Bytes body(WithoutByteOrderMark(PORTENT_TRY(lines_.PeekAll())));
  return ReadJsonObject(body, limits_, [&](json::object& root) { return ReadFields(root, kFields, nullptr, *this); })
      .transform_error(
          [&](const Error& error) { return Error{error.code, fmt::format("{}: {}", lines_.name(), error.message)}; });
}

Result<std::vector<std::string>> InstanceFile::Open() {
  if (!options_.format) options_.format = PORTENT_TRY(ChooseFormat());
  PORTENT_TRY(CheckSuitsModel());
  if (options_.format == kRequest) PORTENT_TRY(SplitRequest());
  std::vector<std::string> remarks;
  if (options_.format == kCsv) {
    csv_.emplace(lines_, model_.text ? TextColumns() : *model_.table, model_.key, options_.decimal);
    remarks = PORTENT_TRY(csv_->Open());
    if (options_.looks_ahead) PORTENT_TRY(csv_->ForeseeDecimal());
  }
  reader_ = {lines_.name(), *options_.format, csv_.transform(&CsvFile::Rows), options_.keys_images};
  return remarks;
}

// Until a number settles the decimal mark, the reader that others copy has to see every row.
Result<std::optional<std::string_view>> InstanceFile::NextRow() {
  const std::optional<std::string_view> record = PORTENT_TRY(csv_->Next());
  CsvRows& rows = reader_.csv();
  if (record && options_.looks_ahead && rows.MaySettleDecimal(*record)) std::ignore = rows.Read(*record, Place(""));
  return record;
}

Result<std::optional<std::string_view>> InstanceFile::Next() {
  switch (*options_.format) {
    case kCsv:
      return NextRow();
    case kTfRecord:
      return NextTfRecord(lines_, reader_.PlaceOf(++number_));
    case kImage:
      if (number_++ > 0) return std::nullopt;
      return lines_.PeekAll();
    case kRequest:
      if (number_ == listed_.size()) return std::nullopt;
      lines_.Skip(listed_[number_].size());  // So that the offset tells how far along this is.
      return listed_[number_++];
    case kJsonLines:
    case kText:
      while (true) {
        number_ = lines_.number() + 1;
        const std::optional<std::string_view> line = PORTENT_TRY(lines_.Next());
        if (!line || !Trimmed(*line).empty()) return line;
      }
  }
  std::unreachable();
}

}  // namespace portent

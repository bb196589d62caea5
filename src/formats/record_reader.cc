#include "formats/record_reader.h"

#include "base/json_file.h"
#include "base/text.h"
#include "features/table/csv_file.h"

namespace portent {

using enum FileFormat;

// No tf.Example starts as JSON does, but a text may.
bool HoldsJson(std::string_view tf_record, bool may_be_text) {
  return (tf_record.starts_with('{') || tf_record.starts_with('[')) && (!may_be_text || Json::accept(tf_record));
}

RecordReader::RecordReader(std::string name, FileFormat format, std::optional<CsvRows> csv, bool keys_images)
    : unit_(std::move(name)), format_(format), csv_(std::move(csv)), keys_images_(keys_images) {
  if (format != kImage) unit_ += format == kRequest ? " instances" : format == kTfRecord ? " record" : " line";
}

Place RecordReader::PlaceOf(size_t number) const {
  if (format_ == kImage) return Place(unit_);
  return format_ == kRequest ? Place::Item(unit_, number - 1) : Place::Numbered(unit_, number);
}

// The one reader of JSON takes an object, so the value is put inside one.
Result<void> RecordReader::ReadJson(std::string_view text, const Place& place, const Limits& limits,
                                    const std::function<Result<void>(json::value)>& read) {
  body_.Clear();
  body_.Append(R"({"":)");
  body_.Append(text);
  body_.Append('}');
  Result<void> outcome = ReadJsonObject(body_, limits, [&](json::object& root) -> Result<void> {
    for (bool first = true; json::field field : root) {
      if (!std::exchange(first, false)) return Fail(Code::kInvalid, "");
      PORTENT_TRY(read(field.value()));
    }
    return {};
  });
  if (outcome || outcome.error().code != Code::kInvalid) return outcome;
  PORTENT_TRY(CheckUtf8(text, place));
  if (outcome.error().message.contains("nests deeper")) {
    return place.Reject("nests deeper than {} levels", limits.max_nesting);
  }
  return place.Reject("is not one whole JSON value: {}", Quoted(text));
}

Result<void> RecordReader::AddJson(std::string_view text, const Place& place, const Limits& limits,
                                   Instances& instances) {
  const size_t count = instances.count();
  Result<void> added = ReadJson(text, place, limits, [&](json::value value) { return instances.Add(value, place); });
  if (!added && instances.count() > count) instances.DropLast();  // The fault came after the value's end.
  return added;
}

Result<void> RecordReader::Add(Record record, const Limits& limits, Instances& instances) {
  const Place place = PlaceOf(record.number);
  switch (format_) {
    case kCsv:
      PORTENT_TRY(CheckUtf8(record.text, place));
      PORTENT_TRY(csv_->Read(record.text, place));
      return instances.AddRow(csv_->cells(), csv_->key(), place);
    case kText:
      PORTENT_TRY(CheckUtf8(record.text, place));
      return instances.AddRow({{{Cell::Kind::kString, record.text}, {}}}, {}, place);
    case kImage:
      return instances.AddImage(record.text, keys_images_ ? Cell{Cell::Kind::kString, unit_} : Cell(), place);
    case kTfRecord:
      if (instances.TakesOneString() || !HoldsJson(record.text, instances.TakesText()))
        return instances.AddRecord(record.text, place);
      [[fallthrough]];
    case kJsonLines:
    case kRequest:
      return AddJson(record.text, place, limits, instances);
  }
  std::unreachable();
}

}  // namespace portent

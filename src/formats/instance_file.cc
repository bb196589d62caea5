#include "formats/instance_file.h"

#include <boost/algorithm/string/predicate.hpp>

#include "formats/json_record.h"

namespace portent {

Result<InstanceFile::Format> InstanceFile::ChooseFormat() {
  constexpr size_t kEnoughToTell = 16;
  // The writer of a pipe may want an answer to its first line before it sends more.
  const bool has_line = PORTENT_TRY(lines_.Peek(1)).contains('\n');
  const std::string_view start = PORTENT_TRY(lines_.Peek(has_line ? 1 : kEnoughToTell));
  if (!ImageKind(start).empty()) return Format::kImage;
  const Pipeline& model = target_.model;
  const auto is_named = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings,
                               [&](std::string_view ending) { return boost::iends_with(lines_.name(), ending); });
  };
  if (is_named({".jpg", ".jpeg", ".png", ".webp"})) return Format::kImage;
  if (is_named({".csv", ".tsv"})) return Format::kCsv;
  const bool takes_lines = model.text || !model.obstacle.empty() || (model.table && model.table->is_one_text());
  if (takes_lines && is_named({".txt"})) return Format::kText;

  const std::string_view text = Trimmed(WithoutByteOrderMark(PORTENT_TRY(lines_.Peek(1))));
  if (text.starts_with('{') && is_named({".json"}) && text.contains(R"("instances")")) return Format::kRequest;
  if (text.starts_with('{') && Trimmed(text.substr(1)).starts_with(R"("instances")")) return Format::kRequest;
  if (is_named({".jsonl", ".ndjson", ".json"}) || text.starts_with('{') || text.starts_with('[')) {
    return Format::kJsonLines;
  }
  return takes_lines ? Format::kText : model.table ? Format::kCsv : Format::kJsonLines;
}

Result<void> InstanceFile::SplitRequest() {
  static constexpr Field<InstanceFile> kFields[] = {
      {"instances", [](FieldValue in, InstanceFile& file) {
         return ReadList(in, [&](FieldValue item) { return ReadJsonText(item, file.listed_.emplace_back()); });
       }}};
  const Bytes body(PORTENT_TRY(lines_.PeekAll()));
  return ReadJsonObject(body, target_.limits,
                        [&](json::object& root) { return ReadFields(root, kFields, nullptr, *this); })
      .transform_error(
          [&](const Error& error) { return Error{error.code, fmt::format("{}: {}", lines_.name(), error.message)}; });
}

Result<std::vector<std::string>> InstanceFile::Open() {
  if (!options_.format) options_.format = PORTENT_TRY(ChooseFormat());
  const Pipeline& model = target_.model;
  const bool takes_it = model.text || (model.table && (options_.format != Format::kText || model.table->is_one_text()));
  if ((options_.format == Format::kCsv || options_.format == Format::kText) && !takes_it) {
    return Fail(Code::kInvalid, "the model cannot take the lines of {}; {}", lines_.name(),
                model.obstacle.empty() ? "give it JSON, or declare its columns in portent.toml" : model.obstacle);
  }
  if (options_.format == Format::kRequest) PORTENT_TRY(SplitRequest());
  if (options_.format != Format::kCsv) return {};
  return csv_.emplace(lines_, model.text ? TextColumns() : *model.table, model.key, options_.decimal).Open();
}

// The one reader of JSON takes an object, so the instance is put inside one.
Result<void> InstanceFile::AddJson(std::string_view text, Instances& instances) {
  Bytes body(R"({"":)");
  body.Append(text);
  body.Append('}');
  const Place place(where_);
  const Result<void> added = ReadJsonObject(body, target_.limits, [&](json::object& root) -> Result<void> {
    if (root.count_fields().value() != 1) return Fail(Code::kInvalid, "");
    for (json::field field : root) PORTENT_TRY(instances.Add(field.value(), place));
    return {};
  });
  if (added || added.error().code != Code::kInvalid) return added;
  return place.Reject("is not one whole JSON value: {}", Quoted(text));
}

Result<void> InstanceFile::AddLine(std::string_view line, Instances& instances) {
  where_ = lines_.Where();
  if (options_.format == Format::kJsonLines) return AddJson(line, instances);
  const Cell cells[] = {{Cell::Kind::kString, line}, {}};
  return instances.AddRow(cells, {}, Place(where_));
}

Result<bool> InstanceFile::AddNext(Instances& instances) {
  if (csv_) {
    if (!PORTENT_TRY(csv_->Next())) return false;
    where_ = csv_->where();
    PORTENT_TRY(instances.AddRow(csv_->cells(), csv_->key(), Place(where_)));
  } else if (options_.format == Format::kImage) {
    if (added_ == 1) return false;
    where_ = lines_.name();
    const Cell key = options_.keys_images ? Cell{Cell::Kind::kString, where_} : Cell();
    PORTENT_TRY(instances.AddImage(PORTENT_TRY(lines_.PeekAll()), key, Place(where_)));
  } else if (options_.format == Format::kRequest) {
    if (added_ == listed_.size()) return false;
    where_ = fmt::format("{} instances[{}]", lines_.name(), added_);
    PORTENT_TRY(AddJson(listed_[added_], instances));
  } else {
    std::optional<std::string_view> line;
    while ((line = PORTENT_TRY(lines_.Next())) && Trimmed(*line).empty()) continue;
    if (!line) return false;
    PORTENT_TRY(AddLine(*line, instances));
  }
  ++added_;
  return true;
}

}  // namespace portent

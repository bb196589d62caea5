#include "formats/instances.h"

#include <algorithm>
#include <ranges>

#include "formats/named_inputs.h"
#include "formats/stacking.h"

namespace portent {
namespace {

bool Joins(const Batch& last, const Batch& next, const Signature& model) {
  return model.stacks && last.prepared == next.prepared && last.rows > 0 && next.rows > 0 &&
         CanStack(last.tensors, next.tensors) && HasRows(last.tensors, last.rows) && HasRows(next.tensors, 1) &&
         CountElements(last.tensors) < MostStacked(model);
}

}  // namespace

std::string KeyAsJson(Cell key) {
  if (key.kind != Cell::Kind::kString && key.kind != Cell::Kind::kUntyped) return std::string(key.text);
  if (IsUtf8(key.text)) return JsonString(key.text);
  Bytes out;
  WriteTensor({.dtype = DType::kString, .strings = {std::string(key.text)}}, {}, out);
  return std::string(out.view());
}

const Table& TextColumns() {
  static const Table table{
      .columns = {{.name = "text", .type = Column::Type::kString, .input = 0},
                  {.name = "text_pair", .type = Column::Type::kString, .first = 1, .input = 1, .fallback = ""}}};
  return table;
}

Result<void> Instances::AddImage(std::string_view file, Cell key, const Place& place) {
  const Pipeline& model = target_.model;
  if (!model.image) {
    return place.Reject("is an image, but the model takes none{}{}", model.obstacle.empty() ? "" : ": ",
                        model.obstacle);
  }
  Batch batch{.tensors = Tensors(model.graph.inputs.size(), {.form = Form::kAbsent}), .rows = 1, .prepared = true};
  batch.tensors[model.image->index] = PORTENT_TRY(place.Blame(model.image->Prepare(file, target_.limits)));
  PORTENT_TRY(CheckNoneMissing(batch.tensors, model.graph, place));
  return Append(std::move(batch), key);
}

Result<void> Instances::AddText(std::string_view text, std::optional<std::string_view> pair, Cell key,
                                const Place& place) {
  if (text.size() + pair.value_or("").size() > target_.limits.max_text_bytes) {
    return Fail(Code::kTooLarge, "{} is past the limit of {} bytes of text", place.Spell(),
                target_.limits.max_text_bytes);
  }
  TextInput::Prepared made = PORTENT_TRY(place.Blame(target_.model.text->Prepare(text, pair, wishes_.truncate)));
  tokens_ += made.tokens;
  if (made.truncated) truncated_.push_back(static_cast<int64_t>(count_));
  return Append({.tensors = std::move(made.tensors), .rows = 1, .prepared = true}, key);
}

Result<void> Instances::AddRow(std::span<const Cell> cells, Cell key, const Place& place) {
  const Pipeline& model = target_.model;
  if (model.text) {
    const auto is_text = [](Cell cell) {
      return cell.kind == Cell::Kind::kString || cell.kind == Cell::Kind::kUntyped;
    };
    if (!is_text(cells[0]) || (!is_text(cells[1]) && cells[1].kind != Cell::Kind::kMissing)) {
      return place.Reject(R"(must have a string as its "text", and as any "text_pair")");
    }
    return AddText(cells[0].text, is_text(cells[1]) ? std::optional(cells[1].text) : std::nullopt, key, place);
  }
  const bool joins = model.graph.stacks && !batches_.empty() && batches_.back().prepared &&
                     CountElements(batches_.back().tensors) < MostStacked(model.graph);
  Batch& batch =
      joins ? batches_.back() : batches_.emplace_back(Batch{.tensors = model.table->blank, .prepared = true});
  Result<void> appended = model.table->AppendRow(cells, place, batch.tensors);
  if (!appended && !joins) batches_.pop_back();
  if (!appended) return appended;
  ++batch.rows;
  return Count(CountElements(batch.tensors) / batch.rows, key);
}

Result<void> Instances::AddRecord(std::string_view record, const Place& place) {
  const Pipeline& model = target_.model;
  if (!ImageKind(record).empty() && !TakesOneString()) return AddImage(record, {}, place);
  // A graph that takes one bare string may well parse it itself.
  auto features = TakesOneString() && !model.table->declared ? std::nullopt : ParseExample(record);
  if (!features) {
    if (model.text || TakesOneString()) return AddRow({{{Cell::Kind::kString, record}, {}}}, {}, place);
    return place.Reject("is not a serialized tf.Example, nor JSON");
  }
  const auto names_tensor = [&](const Feature& feature) {
    return model.graph.FindInput(feature.name) && !(model.table && model.table->Find(feature.name) != nullptr);
  };
  const bool has_columns = model.text || (model.table && model.table->has_names());
  if (!has_columns || std::ranges::any_of(*features, names_tensor)) return AddFeatures(*std::move(features), place);
  Row row(model.text ? TextColumns() : *model.table, model.key);
  PORTENT_TRY(row.ReadExample(*features, place));
  return AddRow(row.cells(), row.key(), place);
}

// Each feature that is named for an input fills it.
Result<void> Instances::AddFeatures(std::vector<Feature> features, const Place& place) {
  const Pipeline& model = target_.model;
  Batch batch{.tensors = Tensors(model.graph.inputs.size(), {.form = Form::kAbsent})};
  std::string key_text;
  Cell key;
  for (Feature& feature : features) {
    const bool is_one = feature.values.size() == 1;
    const bool is_bytes = feature.values.dtype == DType::kString;
    const std::string name = feature.name;
    const std::optional<size_t> index = model.graph.FindInput(name);
    if (is_one && name == model.key) {
      key = {is_bytes ? Cell::Kind::kString : Cell::Kind::kNumber, key_text = feature.Text(0)};
    }
    if (is_one && is_bytes && model.image &&
        (index == model.image->index || name == "image" || name == "image/encoded")) {
      batch.tensors[model.image->index] =
          PORTENT_TRY(place[name].Blame(model.image->Prepare(feature.values.strings[0], target_.limits)));
      batch.prepared = true;
      batch.rows = 1;
    } else if (index) {
      batch.tensors[*index] = PORTENT_TRY(ToInput(std::move(feature), model.graph.inputs[*index], place[name]));
      if (model.graph.inputs[*index].has_batch_axis) batch.rows = 1;
    }
  }
  PORTENT_TRY(CheckNoneMissing(batch.tensors, model.graph, place));
  return Append(std::move(batch), key);
}

Result<void> Instances::Append(Batch next, Cell key) {
  const size_t made_elements = next.prepared ? CountElements(next.tensors) : 0;
  const bool is_text = next.prepared && target_.model.text;  // The Predictor groups those, by length.
  if (!batches_.empty() && !is_text && Joins(batches_.back(), next, target_.model.graph)) {
    Stack(batches_.back().tensors, next.tensors);
    ++batches_.back().rows;
  } else {
    batches_.push_back(std::move(next));
  }
  return Count(made_elements, key);
}

void Instances::DropLast() {
  keys_.resize(std::min(keys_.size(), --count_));
  std::erase(truncated_, static_cast<int64_t>(count_));
  Batch& last = batches_.back();
  if (last.rows <= 1) return batches_.pop_back();
  --last.rows;
  for (Tensor& tensor : last.tensors) {
    --tensor.shape[0];
    tensor.DropUnshaped();
  }
}

Result<void> Instances::Count(size_t made_elements, Cell key) {
  const Limits& limits = target_.limits;
  if (count_ == limits.max_instances) {
    return Fail(Code::kTooLarge, "there are more than {} instances; send them in several requests", count_);
  }
  // A few bytes can stand for a great deal of work. But a row takes hardly longer than a look at the clock.
  constexpr size_t kRowsPerLook = 64;
  if (made_elements > 0 && (!target_.model.table || count_ % kRowsPerLook == 0)) PORTENT_TRY(target_.patience.Check());
  elements_ += made_elements;
  if (elements_ > limits.max_elements) {
    return Fail(Code::kTooLarge, "the first {} instances make more than {} values; send them in several requests",
                count_ + 1, limits.max_elements);
  }
  if (key.kind != Cell::Kind::kMissing) {
    keys_.resize(count_);
    keys_.push_back(KeyAsJson(key));
  }
  ++count_;
  return {};
}

}  // namespace portent

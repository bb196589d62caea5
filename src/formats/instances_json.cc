// Tells what kind of instance a JSON value is, and reads it. instances.cc gathers what comes of that.
#include <boost/scope/scope_exit.hpp>

#include "formats/instances.h"
#include "formats/named_inputs.h"
#include "formats/stacking.h"
#include "tensor/json_glance.h"
#include "tensor/json_reader.h"

namespace portent {
namespace {

// Whether an instance can only be a row. If rows can't affect each other and all have one shape, a whole tensor
// offers nothing that a list of instances doesn't, and is far more likely a bracket too many.
bool TakesOnlyRows(const TensorSpec& spec, const Signature& model) {
  return model.independent_rows && !HasOpenRows(spec) && spec.shape->size() > 1;
}

std::unexpected<Error> RejectShape(const Tensor& tensor, const TensorSpec& spec, const Place& place) {
  const auto describe = [](ShapeView shape) {
    return shape.empty() ? "a single value" : fmt::format("of shape {}", Describe(shape));
  };
  const ShapeView wanted = ShapeView(*spec.shape).subspan(spec.has_batch_axis ? 1 : 0);
  return place.Reject("must be {}, but is {} (input {} is {})", describe(wanted), describe(tensor.shape),
                      Quoted(spec.name), Describe(spec));
}

// Gives a row its batch axis and returns true, or leaves a whole tensor as it is and returns false.
Result<bool> AddBatchAxis(Tensor& tensor, const TensorSpec& spec, const Signature& model, const Place& place) {
  if (tensor.form != Form::kDense) return false;
  if (spec.has_batch_axis && spec.Admits(tensor.shape, 1)) {
    tensor.shape.insert(tensor.shape.begin(), 1);
    return true;
  }
  // A table's column is [?, 1], and its cell is naturally sent bare.
  if (spec.has_batch_axis && tensor.shape.empty() && spec.shape->size() == 2 && spec.shape->back() == 1) {
    tensor.shape = {1, 1};
    return true;
  }
  if (spec.Admits(tensor.shape) && !TakesOnlyRows(spec, model)) return false;
  return RejectShape(tensor, spec, place);
}

// A JSON string, or bytes as {"b": BASE64}.
Result<std::string> ReadString(json::value& value, const Place& place, const Limits& limits) {
  if (IsList(value)) return place.Expected("a string", value);
  return std::move(PORTENT_TRY(ReadTensor(value, {.dtype = DType::kString}, place, limits)).strings[0]);
}

// An integer, or a string with no escapes. It unescapes nothing, which simdjson allows only once.
bool ReadPlainKey(json::value& value, Cell& key) {
  const std::string_view text = Spelling(value);
  const bool is_string = text.starts_with('"');
  key = is_string ? Cell{Cell::Kind::kString, text.substr(1, text.size() - 2)} : Cell{Cell::Kind::kNumber, text};
  return is_string ? !text.contains('\\') : value.get_int64().error() == simdjson::SUCCESS;
}

}  // namespace

// As much of an instance as tells what kind it is.
struct Instances::Glance {
  bool is_string = false;
  bool is_bytes = false;
  bool is_object = false;
  std::string_view field;  // An object's first, the key aside.
  bool holds_list = false;
};

Instances::Glance Instances::GlanceAt(json::value& instance) const {
  Glance glance{.is_string = instance.is_string().value(), .is_object = IsObject(instance)};
  if (!glance.is_object || IsEmptyContainer(instance)) return glance;
  json::object object = instance.get_object();
  for (json::field field : object) {
    if (field.escaped_key() == target_.model.key) continue;
    glance.field = field.escaped_key();
    glance.holds_list = IsList(field.value());
    glance.is_bytes = (glance.field == "b" || glance.field == "b64") && field.value().is_string().value();
    break;
  }
  object.reset().value();
  // An input or a column of that name has the better claim, unless there are no others or it can't hold a string.
  const std::optional<Table>& table = target_.model.table;
  if (const Column* column = glance.is_bytes && table ? table->Find(glance.field) : nullptr) {
    glance.is_bytes = column->type != Column::Type::kString && object.count_fields().value() == 1;
  } else if (glance.is_bytes) {
    glance.is_bytes = !target_.model.graph.FindInput(glance.field);
  }
  return glance;
}

bool Instances::IsRow(const Glance& glance) const {
  const Pipeline& model = target_.model;
  const Table& table = *model.table;
  // With nothing declared, what can be read as tensors is.
  const bool has_settings = table.declared || model.head;
  if (glance.is_string) return has_settings || table.width() > 1;
  if (!glance.is_object || !table.has_names()) return false;
  if (glance.is_bytes) return has_settings || table.width() > 1;
  const Column* column = table.Find(glance.field);
  const bool names_tensor = model.graph.FindInput(glance.field) && (column == nullptr || glance.holds_list);
  return has_settings && !names_tensor;
}

// The quick way for the commonest instance: a list of floats like the one before it, bare or under its name and with
// a plain key. Returns the key, or else nothing, with the instance ready to be read again.
std::optional<Cell> Instances::JoinPlainRow(json::value& instance) {
  const Signature& graph = target_.model.graph;
  if (batches_.empty() || !graph.stacks || graph.inputs.size() != 1) return std::nullopt;
  Batch& last = batches_.back();
  Tensor& rows = last.tensors[0];
  if (last.prepared || last.rows == 0 || rows.dtype != DType::kFloat32 || rows.shape.size() != 2 ||
      rows.shape[1] == 0 || rows.bytes.size() / sizeof(float) >= MostStacked(graph)) {
    return std::nullopt;
  }
  if (IsEmptyContainer(instance)) return std::nullopt;
  bool has_row = false;
  Cell key;
  const auto read_list = [&](json::array& list) {
    const auto width = static_cast<size_t>(rows.shape[1]);
    return !std::exchange(has_row, true) && AppendPlainFloats(list, width, rows.bytes) == width;
  };
  const auto read_field = [&](json::field& field) {
    const std::string_view name = field.escaped_key();
    if (name == target_.model.key) return key.kind == Cell::Kind::kMissing && ReadPlainKey(field.value(), key);
    json::array list;
    return name == graph.inputs[0].name && field.value().get(list) == simdjson::SUCCESS && read_list(list);
  };
  // Malformed JSON throws, and must leave nothing behind either.
  const boost::scope::scope_exit trim([&] { rows.DropUnshaped(); });
  bool is_plain = false;
  if (IsList(instance)) {
    json::array list = instance.get_array();
    is_plain = read_list(list);
    if (!is_plain) Rewind(instance);
  } else if (IsObject(instance)) {
    json::object object = instance.get_object();
    for (json::field field : object) {
      is_plain = read_field(field);
      if (!is_plain) break;
    }
    if (!is_plain || !has_row) object.reset().value();
  }
  if (!is_plain || !has_row) return std::nullopt;
  ++rows.shape[0];
  ++last.rows;
  return key;
}

Result<void> Instances::Add(json::value instance, const Place& place) {
  const Pipeline& model = target_.model;
  if (const std::optional<Cell> key = JoinPlainRow(instance)) return Count(0, *key);
  const Glance glance = GlanceAt(instance);
  if (model.table && IsRow(glance)) return AddRowInstance(instance, glance, place);
  if (model.text && (!glance.is_object || glance.is_bytes || TextColumns().Find(glance.field) != nullptr)) {
    const bool is_tensor = IsList(instance) && model.graph.inputs.size() == 1 && FirstInside(instance) != '"';
    if (!is_tensor) return AddTextInstance(instance, place);
  }
  if (!model.obstacle.empty() && (glance.is_string || glance.is_bytes)) {
    return place.Reject("cannot be made into tensors for this model: {}", model.obstacle);
  }
  if (model.image && (glance.is_string || glance.is_bytes)) {
    if (glance.is_string) return place.Reject(R"(is a string; send an image as {{"b64": BASE64}})");
    return AddImage(PORTENT_TRY(ReadString(instance, place, target_.limits)), {}, place);
  }
  return AddTensors(instance, place);
}

Result<void> Instances::AddTensors(json::value& instance, const Place& place) {
  const Pipeline& model = target_.model;
  Batch batch;
  Cell key;
  const auto read = [&](json::value value, const TensorSpec& spec, const Place& at) -> Result<Tensor> {
    if (model.image && spec.name == model.image->spec.name && IsObject(value)) {
      batch.prepared = true;
      batch.rows = 1;
      return ReadImage(value, at);
    }
    if (&at != &place && spec.name == model.key && !IsList(value) && !IsObject(value)) {
      key = {Cell::Kind::kNumber, Spelling(value)};  // Any scalar, as it is spelled.
    }
    Tensor tensor = PORTENT_TRY(ReadTensor(value, spec, at, target_.limits));
    if (PORTENT_TRY(AddBatchAxis(tensor, spec, model.graph, at))) batch.rows = 1;
    return tensor;
  };
  const auto other = [&](std::string_view name, json::value& value) -> Result<std::optional<size_t>> {
    if (model.image && name == "image") return model.image->index;
    if (name != model.key) return RejectUnknownInput(name, model.graph, place);
    key = PORTENT_TRY(ReadCell(value, place[name]));
    return std::nullopt;
  };
  batch.tensors = PORTENT_TRY(ReadInputs(instance, model.graph, place, read, other));
  return Append(std::move(batch), key);
}

Result<Tensor> Instances::ReadImage(json::value& value, const Place& place) const {
  const std::string file = PORTENT_TRY(ReadString(value, place, target_.limits));
  return place.Blame(target_.model.image->Prepare(file, target_.limits));
}

Result<void> Instances::AddTextInstance(json::value& instance, const Place& place) {
  if (IsObject(instance) && !GlanceAt(instance).is_bytes) {
    Row row(TextColumns(), target_.model.key);
    PORTENT_TRY(row.ReadObject(instance.get_object(), place));
    return AddRow(row.cells(), row.key(), place);
  }
  if (!IsList(instance)) return AddText(PORTENT_TRY(ReadString(instance, place, target_.limits)), {}, {}, place);
  std::vector<std::string> texts;
  for (json::value item : instance.get_array()) {
    texts.push_back(PORTENT_TRY(ReadString(item, place[texts.size()], target_.limits)));
    if (texts.size() > 2) break;
  }
  if (texts.size() != 2) return place.Reject("must be a text, or a list of two for a pair");
  return AddText(texts[0], texts[1], {}, place);
}

Result<void> Instances::AddRowInstance(json::value& instance, const Glance& glance, const Place& place) {
  Row row(*target_.model.table, target_.model.key);
  if (glance.is_string) {
    PORTENT_TRY(row.ReadCsv(instance.get_string(), place));
  } else if (glance.is_bytes) {
    const auto features = ParseExample(PORTENT_TRY(ReadString(instance, place, target_.limits)));
    if (!features) return place.Reject("is not a serialized tf.Example");
    PORTENT_TRY(row.ReadExample(*features, place));
  } else {
    PORTENT_TRY(row.ReadObject(instance.get_object(), place));
  }
  return AddRow(row.cells(), row.key(), place);
}

}  // namespace portent

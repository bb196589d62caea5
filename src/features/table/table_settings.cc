// Where a Table comes from: portent.toml, or else the graph.
#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "features/settings.h"
#include "features/table/table.h"

namespace portent {
namespace {

using Type = Column::Type;

constexpr std::string_view kTypes[] = {"float", "integer", "boolean", "string"};

// How many values a row of this input has: 0 if it has no rows, and kAnySize if that is left open.
int64_t WidthOf(const TensorSpec& spec) {
  if (spec.form != Form::kDense || !spec.has_batch_axis || !spec.shape || spec.shape->size() > 2) return 0;
  return spec.shape->size() == 1 ? 1 : spec.shape->back();
}

Tensor Blank(const TensorSpec& spec, int64_t width) {
  return {.dtype = spec.dtype, .shape = spec.shape->size() == 1 ? Shape{0} : Shape{0, width}};
}

std::optional<Table> FromGraph(const Signature& graph) {
  Table table;
  for (const auto& [index, spec] : std::views::enumerate(graph.inputs)) {
    const int64_t width = WidthOf(spec);
    if (width < 1 || (width > 1 && graph.inputs.size() > 1)) return std::nullopt;
    table.columns.push_back({.name = width == 1 ? spec.name : "",
                             .type = TypeOf(spec.dtype),
                             .first = table.columns.size(),
                             .size = static_cast<size_t>(width),
                             .input = index});
    table.blank.push_back(Blank(spec, width));
  }
  return table.columns.empty() ? std::nullopt : std::optional(table);
}

Result<void> ReadDefault(const Settings& entry, DType dtype, Column& column) {
  const Json& value = entry.value();
  if (!entry) return {};
  if (value.is_structured()) return entry.Mistake("must be one value");
  column.fallback = value.is_string()         ? value.get<std::string>()
                    : value.is_number_float() ? fmt::format("{}", value.get<double>())
                                              : value.dump();
  Tensor trial{.dtype = dtype};
  const Cell cell{value.is_string() ? Cell::Kind::kString : Cell::Kind::kNumber, *column.fallback};
  if (const auto fits = AppendCell(cell, column.type, trial); !fits) return entry.Mistake("{}", fits.error().message);
  return {};
}

Result<Column> ReadColumn(const Settings& table, const Signature& graph, std::string_view key) {
  PORTENT_TRY(table.AllowOnly({"name", "type", "default", "input", "size", "ignore"}));
  Column column{.type = Type::kString};
  bool ignored = false;
  PORTENT_TRY(table["name"].Into(column.name));
  if (column.name.empty()) return table.Mistake("needs a name");
  PORTENT_TRY(table["size"].Into(column.size));
  PORTENT_TRY(table["ignore"].Into(ignored));
  PORTENT_TRY(table["type"].Into(column.type, kTypes));
  std::string input = column.name;
  PORTENT_TRY(table["input"].Into(input));
  column.input = ignored ? std::nullopt : graph.FindInput(input);
  if (ignored || (!column.input && !table["input"] && column.name == key)) return column;

  if (!column.input && !table["input"] && graph.inputs.size() == 1) column.input = 0;
  if (!column.input) return table["input"].Mistake("must name one of the inputs, {}", graph.InputNames());
  const TensorSpec& spec = graph.inputs[*column.input];
  const Type held = TypeOf(spec.dtype);
  if (!table["type"]) column.type = held;
  // A boolean goes into an integer, and either into a float.
  if (column.type < held || (column.type == Type::kString) != (held == Type::kString)) {
    return table["type"].Mistake("does not fit input {}, which is {}", Quoted(spec.name), Describe(spec));
  }
  PORTENT_TRY(ReadDefault(table["default"], spec.dtype, column));
  return column;
}

}  // namespace

Result<std::optional<Table>> Table::Load(const Signature& graph, const Settings& list, std::string_view key) {
  if (!list) return FromGraph(graph);
  if (!list.value().is_array() || list.value().empty())
    return list.Mistake("must be written [[column]], once for each");
  Table table{.declared = true};
  std::vector<int64_t> widths(graph.inputs.size());
  for (size_t i = 0; i < list.value().size(); ++i) {
    Column column = PORTENT_TRY(ReadColumn(list.Item(i), graph, key));
    if (i > 0 && table.Find(column.name) != nullptr) return list.Item(i).Mistake("{} comes twice", Quoted(column.name));
    if (i > 0) column.first = table.width();
    if (column.input) widths[*column.input] += static_cast<int64_t>(column.size);
    table.columns.push_back(std::move(column));
  }
  for (const auto& [spec, width] : std::views::zip(graph.inputs, widths)) {
    if (width == 0 || (WidthOf(spec) != kAnySize && WidthOf(spec) != width)) {
      return list.Mistake("tables give {} values to input {}, which is {}", width, Quoted(spec.name),
                          portent::Describe(spec));
    }
    table.blank.push_back(Blank(spec, width));
  }
  return table;
}

}  // namespace portent

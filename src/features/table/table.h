#pragma once

#include <span>

#include "tensor/json_document.h"
#include "tensor/signature.h"

namespace portent {

class Settings;

// One value of a row, as it was written.
struct Cell {
  enum class Kind { kMissing, kUntyped, kNumber, kBoolean, kString };
  Kind kind = Kind::kMissing;
  std::string_view text;  // In a row, Bytes::kSlack bytes can be read after one that is untyped or a number.
};

struct Column {
  enum class Type { kFloat, kInteger, kBoolean, kString };

  std::string name;  // Empty if the model takes one vector and nothing names its values.
  Type type = Type::kFloat;
  size_t first = 0;  // Among the cells of a row.
  size_t size = 1;
  std::optional<size_t> input;  // Empty if the model doesn't take it.
  std::optional<std::string> fallback;

  [[nodiscard]] bool is_required() const { return input && !fallback; }
  [[nodiscard]] bool is_numeric() const { return type == Type::kFloat || type == Type::kInteger; }
};

// How a row of named values becomes all of a model's inputs.
struct Table {
  std::vector<Column> columns;
  Tensors blank;  // The inputs, with no rows.
  bool declared = false;

  // From the [[column]] tables, or else from inputs that are plainly columns. Empty if there are neither.
  static Result<std::optional<Table>> Load(const Signature& graph, const Settings& list, std::string_view key);

  [[nodiscard]] size_t width() const { return columns.back().first + columns.back().size; }
  [[nodiscard]] bool has_names() const { return !columns[0].name.empty(); }
  [[nodiscard]] bool is_one_text() const { return width() == 1 && columns[0].type == Column::Type::kString; }
  [[nodiscard]] const Column* Find(std::string_view name) const;
  // As in: 2 columns: "age", "city".
  [[nodiscard]] std::string Describe() const;

  // `cells` has width() entries, and `rows` began as `blank`. A failure leaves it as it was.
  Result<void> AppendRow(std::span<const Cell> cells, const Place& place, Tensors& rows) const;
};

Column::Type TypeOf(DType dtype);

// Whether a cell of CSV is a number, with a decimal point or comma.
bool LooksNumeric(std::string_view text);

// Appends the cell as the tensor's type. An error's message continues a sentence about the cell.
Result<void> AppendCell(Cell cell, Column::Type type, Tensor& tensor);

}  // namespace portent

#include "features/table/table.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/text.h"
#include "tensor/float_text.h"

namespace portent {
namespace {

using Type = Column::Type;
using Kind = Cell::Kind;

template <class T>
bool ParseWhole(std::string_view text, T& out) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), out);
  return error == std::errc() && end == text.end();
}

template <class T>
bool ParseFloat(std::string_view text, T& out) {
  if constexpr (std::is_same_v<T, float>) {
    if (ParseWhole(text, out)) return true;
  }
  double number = 0;
  if (!ParseWhole(text, number)) return false;
  out = static_cast<T>(number);
  return std::isfinite(static_cast<double>(out)) == std::isfinite(number);
}

template <class T>
bool ParseInteger(std::string_view text, T& out) {
  // pandas writes 3.0 in a column of integers that has gaps.
  if (const size_t last = text.find_last_not_of('0'); last < text.size() && text[last] == '.') {
    text = text.substr(0, last);
  }
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return ParseWhole(text, out);
  } else {
    int64_t number = 0;
    return ParseWhole(text, number) && ParseFloat(text, out);
  }
}

template <class T>
bool ParseBoolean(std::string_view text, T& out) {
  constexpr std::string_view kWords[] = {"false", "true", "0", "1", "no", "yes"};
  const auto* word = std::ranges::find_if(kWords, [&](std::string_view known) { return boost::iequals(known, text); });
  out = static_cast<T>((word - kWords) % 2);
  return word != std::end(kWords);
}

template <class T>
bool Parse(Cell cell, Type type, T& out) {
  if constexpr (std::is_same_v<T, std::string>) {
    out = cell.text;
    return cell.kind == Kind::kUntyped || cell.kind == Kind::kString;
  } else {
    const std::string_view text = Trimmed(cell.text);
    if (cell.kind == Kind::kString) return false;
    if (type == Type::kBoolean) return ParseBoolean(text, out);
    return type == Type::kInteger ? ParseInteger(text, out) : ParseFloat(text, out);
  }
}

// The quick way, for a model whose one input is floats and a row that has plain numbers for them all.
bool AppendPlainFloats(const Table& table, std::span<const Cell> cells, Tensors& rows) {
  if (rows.size() != 1 || rows[0].dtype != DType::kFloat32) return false;
  thread_local std::vector<std::string_view> texts;
  if (texts.size() < cells.size()) texts.resize(cells.size());
  std::string_view* end = texts.data();
  for (const Column& column : table.columns) {
    if (!column.input) continue;
    for (const Cell& cell : cells.subspan(column.first, column.size)) {
      if ((cell.kind != Kind::kUntyped && cell.kind != Kind::kNumber) || column.type != Type::kFloat) return false;
      *end++ = cell.text;
    }
  }
  const size_t size = (end - texts.data()) * sizeof(float);
  if (!ScanFloats({texts.data(), end}, NumberSyntax::kFromChars, reinterpret_cast<float*>(rows[0].bytes.Reserve(size))))
    return false;
  rows[0].bytes.Commit(size);
  return true;
}

Result<void> AppendCells(const Table& table, std::span<const Cell> cells, const Place& place, Tensors& rows) {
  for (const Column& column : table.columns) {
    for (size_t i = 0; column.input && i < column.size; ++i) {
      Cell cell = cells[column.first + i];
      const bool is_blank =
          cell.kind == Kind::kUntyped && (column.type == Type::kString ? cell.text : Trimmed(cell.text)).empty();
      if (column.fallback && (is_blank || cell.kind == Kind::kMissing)) cell = {Kind::kUntyped, *column.fallback};
      const Result<void> appended = AppendCell(cell, column.type, rows[*column.input]);
      if (appended) continue;
      const std::string name = table.has_names() ? Quoted(column.name) : std::to_string(i + 1);
      if (!is_blank && cell.kind != Kind::kMissing) return place.Reject("column {} {}", name, appended.error().message);
      return place.Reject("has no value for column {}; give one, or a default in portent.toml", name);
    }
  }
  return {};
}

}  // namespace

Type TypeOf(DType dtype) {
  if (dtype == DType::kString) return Type::kString;
  if (dtype == DType::kBool) return Type::kBoolean;
  return VisitDType(
      dtype, []<class T>(std::type_identity<T>) { return std::is_integral_v<T> ? Type::kInteger : Type::kFloat; });
}

bool LooksNumeric(std::string_view text) {
  std::string pointed(Trimmed(text));
  std::ranges::replace(pointed, ',', '.');
  double number = 0;
  return ParseWhole(pointed, number);
}

Result<void> AppendCell(Cell cell, Type type, Tensor& tensor) {
  const bool appended = VisitDType(tensor.dtype, [&]<class T>(std::type_identity<T>) {
    T value{};
    if (!Parse(cell, type, value)) return false;
    tensor.Append(std::move(value));
    return true;
  });
  if (appended) return {};
  const std::string wanted[] = {fmt::format("a number that fits {}", tensor.dtype),
                                fmt::format("an integer that fits {}", tensor.dtype), "true or false", "a string"};
  const std::string_view what = cell.kind == Kind::kString ? "the string " : "";
  return Fail(Code::kRejected, "must be {}, not {}{}", wanted[std::to_underlying(type)], what, Quoted(cell.text));
}

const Column* Table::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() || !has_names() ? nullptr : &*found;
}

std::string Table::Describe() const {
  if (!has_names()) return fmt::format("{} columns", width());
  return fmt::format("{} columns: {:?}", width(), fmt::join(columns | std::views::transform(&Column::name), ", "));
}

Result<void> Table::AppendRow(std::span<const Cell> cells, const Place& place, Tensors& rows) const {
  Result<void> appended;
  if (!AppendPlainFloats(*this, cells, rows)) appended = AppendCells(*this, cells, place, rows);
  for (Tensor& tensor : rows) appended ? void(++tensor.shape[0]) : tensor.DropUnshaped();
  return appended;
}

}  // namespace portent

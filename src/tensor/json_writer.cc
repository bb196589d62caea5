#include "tensor/json_writer.h"

#include <simdjson.h>

#include <charconv>
#include <ranges>

#include "base/text.h"
#include "tensor/float_text.h"

namespace portent {
namespace {

void WriteUtf8(std::string_view text, Bytes& out) {
  // Names are short and plain, and the builder allocates.
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c != '"' && c != '\\'; };
  if (text.size() <= 64 && std::ranges::all_of(text, is_plain)) {
    out.Append('"');
    out.Append(text);
    return out.Append('"');
  }
  simdjson::builder::string_builder builder(text.size() + 16);
  builder.escape_and_append_with_quotes(text);
  out.Append(builder.view().value());
}

void WriteData(std::string_view data, BinaryStrings binary, Bytes& out) {
  if (!binary.always && IsUtf8(data)) return WriteUtf8(data, out);
  out.Append('{');
  WriteKey(binary.key, out);
  out.Append('"');
  AppendBase64(data, out);
  out.Append("\"}");
}

template <class T>
char* PrintNumbers(std::span<const T> values, char* out) {
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return PrintFloats(values, out);
  } else {
    for (const T value : values) {
      if constexpr (std::is_same_v<T, bool>) {
        out = std::ranges::copy(std::string_view(value ? "true," : "false,"), out).out;
      } else if constexpr (std::is_integral_v<T>) {
        out = std::to_chars(out, out + kNumberRoom, value).ptr;
        *out++ = ',';
      } else {
        const auto widened = static_cast<float>(value);
        out = PrintFloats(std::span(&widened, 1), out);
      }
    }
    return out;
  }
}

// Walks a tensor's elements in order. Whatever it writes is followed by a comma.
template <class T>
class Writer {
 public:
  Writer(const Tensor& tensor, size_t first, BinaryStrings binary, Bytes& out)
      : tensor_(tensor), rest_(tensor.elements<T>().subspan(first)), binary_(binary), out_(out) {}

  void Write(ShapeView shape) {
    if (shape.empty()) return WriteElements(1);
    const bool keyed = shape.size() == 1 && tensor_.form == Form::kKeyed;
    out_.Append(keyed ? '{' : '[');
    if (keyed) {
      for (const std::string& key : tensor_.keys) {
        WriteKey(key, out_);
        WriteElements(1);
      }
    } else if (shape.size() == 1) {
      WriteElements(shape[0]);
    } else {
      for (int64_t i = 0; i < shape[0]; ++i) Write(shape.subspan(1));
    }
    Close(keyed ? '}' : ']', out_);
    out_.Append(',');
  }

  void WriteElements(size_t count) {
    constexpr size_t kAtOnce = 1024;
    while (count > 0) {
      const std::span<const T> some = rest_.first(std::min(count, kAtOnce));
      if constexpr (std::is_same_v<T, std::string>) {
        for (const std::string& data : some) {
          WriteData(data, binary_, out_);
          out_.Append(',');
        }
      } else {
        char* start = out_.Reserve(some.size() * kNumberRoom);
        out_.Commit(PrintNumbers(some, start) - start);
      }
      rest_ = rest_.subspan(some.size());
      count -= some.size();
    }
  }

 private:
  const Tensor& tensor_;
  std::span<const T> rest_;
  BinaryStrings binary_;
  Bytes& out_;
};

void WriteAs(ShapeView shape, const Tensor& tensor, size_t first, BinaryStrings binary, Bytes& out) {
  VisitDType(tensor.dtype, [&]<class T>(std::type_identity<T>) { Writer<T>(tensor, first, binary, out).Write(shape); });
  out.DropLast();
}

}  // namespace

void WriteString(std::string_view text, Bytes& out) {
  if (IsUtf8(text)) return WriteUtf8(text, out);
  WriteUtf8(ToValidUtf8(text), out);
}

std::string JsonString(std::string_view text) {
  Bytes out;
  WriteString(text, out);
  return std::string(out.view());
}

void WriteKey(std::string_view key, Bytes& out) {
  WriteString(key, out);
  out.Append(':');
}

void WriteShape(ShapeView shape, Bytes& out) {
  out.Append('[');
  char* start = out.Reserve(shape.size() * kNumberRoom);
  out.Commit(PrintNumbers(shape, start) - start);
  Close(']', out);
}

void Close(char bracket, Bytes& out) {
  if (out.view().ends_with(',')) out.DropLast();
  out.Append(bracket);
}

void WriteTensor(const Tensor& tensor, BinaryStrings binary, Bytes& out) {
  if (tensor.form == Form::kAbsent) return out.Append("null");
  if (tensor.form != Form::kSequence) return WriteAs(tensor.shape, tensor, 0, binary, out);
  out.Append('[');
  for (const Tensor& item : tensor.items) {
    WriteTensor(item, binary, out);
    out.Append(',');
  }
  Close(']', out);
}

void WriteRow(const Tensor& tensor, size_t row, BinaryStrings binary, Bytes& out) {
  WriteAs(ShapeView(tensor.shape).subspan(1), tensor, row * (tensor.size() / tensor.shape[0]), binary, out);
}

bool WriteFloatRows(const Tensor& tensor, char end, Bytes& out) {
  if (tensor.form != Form::kDense || tensor.dtype != DType::kFloat32 || tensor.shape.size() != 2 || tensor.size() == 0)
    return false;
  constexpr size_t kAtOnce = 1024;
  const auto width = static_cast<size_t>(tensor.shape[1]);
  if (width > kAtOnce) return false;
  for (const auto rows : std::views::chunk(tensor.elements<float>(), kAtOnce / width * width)) {
    char* start = out.Reserve(rows.size() * kNumberRoom);
    out.Commit(PrintFloatRows(rows, width, end, start) - start);
  }
  return true;
}

void WriteFlat(const Tensor& tensor, BinaryStrings binary, Bytes& out) {
  out.Append('[');
  VisitDType(tensor.dtype,
             [&]<class T>(std::type_identity<T>) { Writer<T>(tensor, 0, binary, out).WriteElements(tensor.size()); });
  Close(']', out);
}

}  // namespace portent

#include "tensor/json_reader.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "base/text.h"
#include "tensor/float_text.h"
#include "tensor/json_glance.h"

namespace portent {
namespace {

// Rounding twice, to a double and then to a float, errs only if the double lands halfway between two floats.
// Among subnormal floats the halfway points lie elsewhere.
bool MayRoundTwice(double number) {
  return (std::bit_cast<uint64_t>(number) & 0x1FFF'FFFF) == 0x1000'0000 ||
         (std::abs(number) < std::numeric_limits<float>::min() && number != 0);
}

// This and ReadInteger return false if the value is not of their type.
template <class T>
bool ReadFloat(json::value& value, T& out) {
  double number = 0;
  if (value.get_double().get(number) != simdjson::SUCCESS) [[unlikely]] {
    const std::string_view word = Spelling(value);
    if (word != "NaN" && word != "Infinity" && word != "-Infinity") return false;
    std::from_chars(word.begin(), word.end(), number);
    out = static_cast<T>(number);
    return true;
  }
  out = static_cast<T>(number);
  if constexpr (std::is_same_v<T, float>) {
    if (MayRoundTwice(number)) [[unlikely]] {
      const std::string_view text = Spelling(value);
      std::from_chars(text.begin(), text.end(), out);
    }
  }
  return std::is_same_v<T, double> || std::isfinite(static_cast<float>(out));
}

template <class T>
bool ReadInteger(json::value& value, T& out) {
  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> number = 0;
  if (value.get(number) != simdjson::SUCCESS || !std::in_range<T>(number)) return false;
  out = static_cast<T>(number);
  return true;
}

Result<std::string> ReadString(json::value& value, const Place& place) {
  if (value.is_string().value()) return std::string(value.get_string().value());
  if (!IsObject(value)) return place.Expected("a string", value);
  std::optional<Bytes> bytes;
  for (json::field field : value.get_object()) {
    const std::string_view key = field.unescaped_key();
    if (bytes || (key != "b" && key != "b64") || !field.value().is_string().value()) {
      bytes.reset();
      break;
    }
    bytes = PORTENT_TRY(place[key].Blame(DecodeBase64(field.value().get_string())));
  }
  if (!bytes) return place.Reject(R"(must be a string, or an object whose only key is "b" or "b64", holding base64)");
  return std::string(bytes->view());
}

template <class T>
[[gnu::cold]] std::unexpected<Error> RejectScalar(json::value& value, DType dtype, const Place& place) {
  if constexpr (std::is_same_v<T, bool>) {
    return place.Expected("true or false", value);
  } else if constexpr (std::is_integral_v<T>) {
    using Range = std::numeric_limits<T>;
    return place.Expected(fmt::format("an integer from {} to {} ({})", Range::min(), Range::max(), dtype), value);
  } else {
    return place.Expected(fmt::format("a number that fits {}", dtype), value);
  }
}

template <class T>
class Reader {
 public:
  Reader(Tensor& tensor, const Limits& limits)
      : tensor_(tensor),
        limits_(limits),
        max_count_(std::is_same_v<T, std::string> ? limits.max_strings : limits.max_elements) {}

  // The first scalar settles the rank, and the first list at each depth the size of that axis.
  Result<void> Read(json::value& value, size_t depth, const Place& place) {
    Shape& shape = tensor_.shape;
    if (!IsList(value)) {
      if (depth < shape.size()) return place.Expected("a list, like the values before it", value);
      rank_ = depth;
      return ReadScalar(value, [&] { return place; });
    }
    if (depth >= limits_.max_nesting) return place.Reject("nests deeper than {} levels", limits_.max_nesting);
    if (depth == shape.size()) shape.push_back(kAnySize);

    json::array list = value.get_array();
    const size_t count = PORTENT_TRY(ReadItems(list, depth + 1, place));
    if (shape[depth] == kAnySize) shape[depth] = static_cast<int64_t>(count);
    if (std::cmp_equal(shape[depth], count)) return {};
    return place.Reject("has {} values, but the lists before it have {}", count, shape[depth]);
  }

  template <class FindPlace>
  [[gnu::always_inline]] Result<void> ReadScalar(json::value& value, FindPlace place) {
    if (++count_ > max_count_) [[unlikely]] {
      return Fail(Code::kTooLarge, "{} is past the limit of {} values in a tensor", place().Spell(), max_count_);
    }
    T scalar{};
    if constexpr (std::is_same_v<T, std::string>) {
      scalar = PORTENT_TRY(ReadString(value, place()));
    } else {
      bool fits = false;
      if constexpr (std::is_same_v<T, bool>) {
        fits = value.get_bool().get(scalar) == simdjson::SUCCESS;
      } else if constexpr (std::is_integral_v<T>) {
        fits = ReadInteger(value, scalar);
      } else {
        fits = ReadFloat(value, scalar);
      }
      if (!fits) [[unlikely]] {
        return RejectScalar<T>(value, tensor_.dtype, place());
      }
    }
    tensor_.Append(std::move(scalar));
    return {};
  }

  Result<void> ReadMap(json::value& value, const Place& place) {
    if (!IsObject(value)) return place.Expected("an object", value);
    tensor_.shape = {0};
    if (IsEmptyContainer(value)) return {};  // IsBareValue may have entered it.
    std::unordered_set<std::string_view> seen;
    for (json::field field : value.get_object()) {
      const std::string_view key = field.unescaped_key();
      if (!seen.insert(key).second) return place[key].Reject("is given twice");
      tensor_.keys.emplace_back(key);
      PORTENT_TRY(ReadScalar(field.value(), [&] { return place[key]; }));
    }
    tensor_.shape = {static_cast<int64_t>(tensor_.keys.size())};
    return {};
  }

 private:
  Result<size_t> ReadItems(json::array& list, size_t depth, const Place& place) {
    if (std::is_same_v<T, float> && tensor_.shape.size() == depth && rank_.value_or(depth) == depth) {
      if (const size_t count = AppendPlainFloats(list, max_count_ - count_, tensor_.bytes); count > 0) {
        rank_ = depth;
        count_ += count;
        return count;
      }
      list.reset().value();
    }
    size_t count = 0;
    for (json::value item : list) {
      if (rank_ == depth) {
        PORTENT_TRY(ReadScalar(item, [&] { return place[count]; }));
      } else {
        PORTENT_TRY(Read(item, depth, place[count]));
      }
      ++count;
    }
    return count;
  }

  Tensor& tensor_;
  const Limits& limits_;
  size_t max_count_;
  size_t count_ = 0;
  std::optional<size_t> rank_;
};

Result<Tensor> ReadElements(json::value& value, DType dtype, Form form, const Place& place, const Limits& limits) {
  Tensor tensor{.dtype = dtype, .form = form};
  PORTENT_TRY(VisitDType(dtype, [&]<class T>(std::type_identity<T>) {
    Reader<T> reader(tensor, limits);
    return form == Form::kKeyed ? reader.ReadMap(value, place) : reader.Read(value, 0, place);
  }));
  return tensor;
}

}  // namespace

size_t AppendPlainFloats(json::array& list, size_t most, Bytes& out) {
  constexpr size_t kAtOnce = 256;
  thread_local std::array<std::string_view, kAtOnce> kept;  // Not cleared on every call, as one on the stack would be.
  std::string_view* const texts = kept.data();
  size_t scanned = 0;
  const auto scan = [&](size_t count) {
    if (scanned + count > most) return false;
    auto* floats = reinterpret_cast<float*>(out.Reserve(count * sizeof(float)));
    if (!ScanFloats({texts, count}, NumberSyntax::kJson, floats)) return false;
    out.Commit(count * sizeof(float));
    scanned += count;
    return true;
  };
  const auto scan_all = [&] {
    size_t waiting = 0;
    for (json::value item : list) {
      const std::string_view text = texts[waiting++] = item.raw_json_token();
      if (text[0] == '[' || (waiting == kAtOnce && !scan(std::exchange(waiting, 0)))) return false;
    }
    return scan(waiting);
  };
  if (scan_all()) return scanned;
  out.DropLast(scanned * sizeof(float));
  return 0;
}

Result<Tensor> ReadTensor(json::value value, const TensorSpec& spec, const Place& place, const Limits& limits) {
  if (spec.optional && value.is_null().value()) return Tensor{.dtype = spec.dtype, .form = Form::kAbsent};
  if (spec.form != Form::kSequence) return ReadElements(value, spec.dtype, spec.form, place, limits);

  if (!IsList(value)) return place.Expected("a list of tensors", value);
  Tensor sequence{.dtype = spec.dtype, .form = Form::kSequence};
  for (json::value item : value.get_array()) {
    const size_t index = sequence.items.size();
    if (index == limits.max_instances) return place.Reject("has more than {} tensors", limits.max_instances);
    sequence.items.push_back(PORTENT_TRY(ReadElements(item, spec.dtype, Form::kDense, place[index], limits)));
  }
  return sequence;
}

}  // namespace portent

#include "formats/edge.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "formats/named_inputs.h"
#include "tensor/json_reader.h"
#include "tensor/json_writer.h"
#include "tensor/open_axis.h"
#include "tensor/tensor_proto.h"

namespace portent {
namespace {

constexpr std::string_view kJson = "json";
constexpr std::string_view kRaw = "raw";
constexpr std::string_view kProtobuf = "pb";
constexpr std::string_view kOrdered = "orderedArray";
constexpr std::string_view kNamed = "namedObject";

// Each is one of the words above, or empty if the message doesn't say.
struct Settings {
  std::string_view input_type;
  std::string_view input_format;
  std::string_view output_type;
  std::string_view output_format;
};

Result<void> ReadWord(json::field& field, std::string_view key, std::initializer_list<std::string_view> words,
                      std::string_view& setting) {
  json::value& value = field.value();
  const auto* word = value.is_string().value() ? std::ranges::find(words, value.get_string().value()) : words.end();
  if (word == words.end()) return Place(key).Expected(fmt::format("one of {:?}", fmt::join(words, ", ")), value);
  if (!setting.empty() && setting != *word) {
    return Place(key).Reject("says {:?}, but an earlier field says {:?}; keep one", *word, setting);
  }
  setting = *word;
  return {};
}

// The settings may come after the input, so they get a pass of their own.
Result<Settings> ReadSettings(json::object& root) {
  Settings settings;
  size_t inputs = 0;
  for (json::field field : root) {
    const std::string_view key = field.unescaped_key();
    if (key == "input") {
      ++inputs;
    } else if (key == "inputType" || key == "type") {
      PORTENT_TRY(ReadWord(field, key, {kJson, kRaw, kProtobuf}, settings.input_type));
    } else if (key == "inputFormat" || key == "format") {
      PORTENT_TRY(ReadWord(field, key, {kOrdered, kNamed}, settings.input_format));
    } else if (key == "outputType") {
      PORTENT_TRY(ReadWord(field, key, {kJson, kRaw}, settings.output_type));
    } else if (key == "outputFormat") {
      PORTENT_TRY(ReadWord(field, key, {kOrdered, kNamed}, settings.output_format));
    } else {
      return Fail(Code::kInvalid,
                  "the body has the unknown field {}; the fields are input, inputType, inputFormat, outputType and "
                  "outputFormat",
                  Quoted(key));
    }
  }
  if (inputs != 1) return Fail(Code::kInvalid, R"(the body must have one field "input", but has {})", inputs);
  return settings;
}

// Fills the model's shape with `count` values, working out the size of an open axis.
Result<Shape> SolveShape(size_t count, const TensorSpec& spec, const Place& place) {
  Shape shape = *spec.shape;
  if (std::ranges::count(shape, kAnySize) > 1) {
    return place.Reject(R"(is flat, but input {} is {}, with several open axes; nest the lists or use "pb")",
                        Quoted(spec.name), Describe(spec));
  }
  if (FillOpenAxis(shape, count)) return shape;
  return place.Reject("has {} values, which do not fit input {}, {}", count, Quoted(spec.name), Describe(spec));
}

Result<Shape> FitShape(const Tensor& tensor, const TensorSpec& spec, const Place& place) {
  Shape shape = tensor.shape;
  if (spec.Admits(shape)) return shape;
  // A lone tensor may come in a list of one, and a lone row without its batch axis.
  if (shape.size() > 1 && shape[0] == 1 && shape.size() != spec.shape->size()) {
    if (shape.size() > spec.shape->size() || (shape.size() == 2 && !spec.Admits(shape, 1))) shape.erase(shape.begin());
  }
  if (shape.size() <= 1) return SolveShape(tensor.size(), spec, place);
  if (spec.has_batch_axis && shape.size() < spec.shape->size()) shape.insert(shape.begin(), 1);
  if (spec.Admits(shape)) return shape;
  return place.Reject("has shape {}, but input {} is {}", Describe(tensor.shape), Quoted(spec.name), Describe(spec));
}

Result<Tensor> ReadEncoded(json::value& value, std::string_view type, const TensorSpec& spec, const Place& place) {
  if (spec.form != Form::kDense) return place.Reject("must be sent as JSON: it is a {}", Describe(spec));
  if (!value.is_string().value()) return place.Expected(fmt::format("a base64 string, for {:?}", type), value);
  Bytes bytes = PORTENT_TRY(place.Blame(DecodeBase64(value.get_string())));
  if (type == kRaw) return place.Blame(FromRawBytes(spec.dtype, std::move(bytes)));
  Tensor tensor = PORTENT_TRY(place.Blame(ParseTensorProto(bytes.view())));
  if (tensor.dtype == spec.dtype) return tensor;
  return place.Reject("holds {}, but input {} is {}", tensor.dtype, Quoted(spec.name), Describe(spec));
}

Result<Tensors> ReadTensors(json::value input, const Settings& settings, const Signature& model, const Limits& limits) {
  const bool encoded = settings.input_type == kRaw || settings.input_type == kProtobuf;
  const auto read = [&](json::value value, const TensorSpec& spec, const Place& at) -> Result<Tensor> {
    if (!encoded && spec.dtype != DType::kString && value.is_string().value()) {
      return at.Reject(R"(is a string, but input {} is {}; for base64, set "inputType" to "raw" or "pb")",
                       Quoted(spec.name), Describe(spec));
    }
    Tensor tensor =
        PORTENT_TRY(encoded ? ReadEncoded(value, settings.input_type, spec, at) : ReadTensor(value, spec, at, limits));
    if (tensor.form == Form::kDense) tensor.shape = PORTENT_TRY(FitShape(tensor, spec, at));
    return tensor;
  };

  const Place place("input");
  if (IsObject(input)) {
    if (settings.input_format == kOrdered) return place.Expected(R"(a list, for "orderedArray")", input);
    return ReadNamedInputs(input.get_object(), model, place, read,
                           [&](std::string_view name, json::value& /*value*/) -> Result<std::optional<size_t>> {
                             return RejectUnknownInput(name, model, place);
                           });
  }
  if (settings.input_format == kNamed) return place.Expected(R"(an object, for "namedObject")", input);

  Tensors inputs;
  const size_t wanted = model.inputs.size();
  const bool listed = IsList(input) && (wanted != 1 || encoded || model.inputs[0].form == Form::kKeyed);
  const auto reject_count = [&] {
    return place.Reject("must list {} tensors, for the inputs {} in that order", wanted, model.InputNames());
  };
  if (listed) {
    for (json::value item : input.get_array()) {
      if (inputs.size() == wanted) return reject_count();
      inputs.push_back(PORTENT_TRY(read(item, model.inputs[inputs.size()], place[inputs.size()])));
    }
  } else if (wanted == 1) {
    inputs.push_back(PORTENT_TRY(read(input, model.inputs[0], place)));
  }
  if (inputs.size() != wanted) return reject_count();
  return inputs;
}

Result<void> CheckRawOutputs(const Signature& model) {
  for (const TensorSpec& spec : model.outputs) {
    if (spec.form != Form::kDense || spec.dtype == DType::kString || spec.optional) {
      return Fail(Code::kRejected, R"(output {} is {}, which has no raw form; set "outputType" to "json")",
                  Quoted(spec.name), Describe(spec));
    }
  }
  return {};
}

class Edge final : public JsonCodec {
 public:
  using JsonCodec::JsonCodec;

  Result<Batches> Decode(const Target& target) override {
    const Signature& model = target.model.graph;
    const Limits& limits = target.limits;
    Tensors inputs;
    PORTENT_TRY(ReadJsonObject(TakeBody(), limits, [&](json::object& root) -> Result<void> {
      const Settings settings = PORTENT_TRY(ReadSettings(root));
      raw_ = settings.output_type == kRaw;
      named_ = settings.output_format == kNamed;
      if (raw_) PORTENT_TRY(CheckRawOutputs(model));
      root.reset().value();
      for (json::field field : root) {
        if (field.unescaped_key().value() != "input") continue;
        inputs = PORTENT_TRY(ReadTensors(field.value(), settings, model, limits));
      }
      return {};
    }));
    return WholeTensors(std::move(inputs), model);
  }

  Encoded Encode(const Batches& batches, const Answerer& answerer) override {
    const Tensors& outputs = batches[0].tensors;
    const bool bare = outputs.size() == 1 && !named_;
    Bytes out = RoomFor(CountElements(outputs));
    WriteHeader(outputs, out);
    out.Append(R"("output":)");
    if (!bare) out.Append(named_ ? '{' : '[');
    for (const auto& [tensor, spec] : std::views::zip(outputs, answerer.signature.outputs)) {
      if (named_) WriteKey(spec.name, out);
      const BinaryStrings binary{.always = spec.name.ends_with("_bytes")};
      if (raw_) {
        out.Append('"');
        AppendBase64(tensor.bytes.view(), out);
        out.Append('"');
      } else {
        tensor.form == Form::kDense ? WriteFlat(tensor, binary, out) : WriteTensor(tensor, binary, out);
      }
      out.Append(',');
    }
    if (!bare) Close(named_ ? '}' : ']', out);
    Close('}', out);
    return {std::move(out)};
  }

 private:
  void WriteHeader(const Tensors& outputs, Bytes& out) const {
    // The format's own examples wrap the shapes in one more list, except for several raw outputs.
    const bool wrapped = !raw_ || outputs.size() == 1;
    out.Append(wrapped ? R"({"outputDims":[[)" : R"({"outputDims":[)");
    Shape types;
    for (const Tensor& tensor : outputs) {
      WriteShape(tensor.form == Form::kSequence ? Shape{std::ssize(tensor.items)} : tensor.shape, out);
      out.Append(',');
      types.push_back(std::to_underlying(tensor.dtype));
    }
    Close(']', out);
    out.Append(wrapped ? R"(],"outputDataTypes":)" : R"(,"outputDataTypes":)");
    WriteShape(types, out);
    out.Append(R"(,"outputType":")");
    out.Append(raw_ ? kRaw : kJson);
    out.Append(R"(","outputFormat":")");
    out.Append(named_ ? kNamed : kOrdered);
    out.Append(R"(",)");
  }

  bool raw_ = false;
  bool named_ = false;
};

}  // namespace

std::unique_ptr<Codec> EdgeCodec(Bytes body) { return std::make_unique<Edge>(std::move(body)); }

}  // namespace portent

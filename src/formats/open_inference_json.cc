#include "formats/json_record.h"
#include "formats/named_inputs.h"
#include "formats/open_inference.h"
#include "formats/type_names.h"
#include "tensor/json_reader.h"

namespace portent {
namespace {

// Those that we act on, from a request, an input or an output.
struct Parameters {
  std::optional<bool> binary;
  std::optional<uint32_t> binary_size;
};

// What an entry of "inputs" or "outputs" says of itself.
struct Heading {
  std::optional<std::string_view> name;
  std::optional<std::string_view> datatype;
  std::optional<Shape> shape;
  Parameters parameters;
};

Result<std::string_view> ReadText(FieldValue in) {
  if (!in.value.is_string().value()) return in.place.Expected("a string", in.value);
  return in.value.get_string().value();
}

Result<void> ReadShape(FieldValue in, Shape& shape, const Limits& limits) {
  return ReadList(in, [&](FieldValue size) -> Result<void> {
    if (shape.size() > limits.max_nesting) return in.place.Reject("has more than {} axes", limits.max_nesting);
    if (size.value.get_int64().get(shape.emplace_back()) == simdjson::SUCCESS) return {};
    return size.place.Expected("an integer", size.value);
  });
}

Result<void> ReadParameters(FieldValue in, Parameters& parameters, const Limits& limits) {
  if (!IsObject(in.value)) return in.place.Expected("an object", in.value);
  for (json::field field : in.value.get_object()) {
    const std::string_view key = field.unescaped_key();
    const Place place = in.place[key];
    if (key == "binary_data" || key == "binary_data_output") {
      PORTENT_TRY(Read({field.value(), place}, parameters.binary));
    } else if (key == "binary_data_size") {
      PORTENT_TRY(Read({field.value(), place}, parameters.binary_size));
    } else {
      PORTENT_TRY(CheckInferParameter(key));
      PORTENT_TRY(SkipValue(field.value(), limits));
    }
  }
  return {};
}

// `read_data(value)` is called for the field "data".
template <class ReadData>
Result<void> ReadHeading(json::object& object, Heading& heading, const Place& place, const Limits& limits,
                         ReadData read_data) {
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    const Place at = place[key];
    const FieldValue in{field.value(), at};
    if (in.value.is_null().value()) continue;
    if (key == "name" && !heading.name) {
      heading.name = PORTENT_TRY(ReadText(in));
    } else if (key == "datatype" && !heading.datatype) {
      heading.datatype = PORTENT_TRY(ReadText(in));
    } else if (key == "shape" && !heading.shape) {
      PORTENT_TRY(ReadShape(in, heading.shape.emplace(), limits));
    } else if (key == "parameters") {
      PORTENT_TRY(ReadParameters(in, heading.parameters, limits));
    } else if (key == "data") {
      PORTENT_TRY(read_data(in.value));
    } else {
      return at.Reject("is unknown or given twice; the fields are name, datatype, shape, parameters and data");
    }
  }
  if (!heading.name) return place.Reject(R"(lacks "name")");
  return {};
}

class OpenInference final : public Codec {
 public:
  OpenInference(Bytes body, std::optional<size_t> json_size)
      : body_(std::move(body)), json_size_(json_size.value_or(body_.size())) {}

  [[nodiscard]] size_t effort() const override { return json_size_ + body_.size() / kCopiedPerParsed; }
  [[nodiscard]] bool writes_text() const override {
    return !std::ranges::all_of(outputs_.all(),
                                [this](const InferOutputs::Wanted& wanted) { return IsBinary(wanted); });
  }

  Result<Batches> Decode(const Target& target) override {
    const Signature& model = target.model.graph;
    const Limits& limits = target.limits;
    if (json_size_ > body_.size()) {
      return Fail(Code::kInvalid, "Inference-Header-Content-Length is {}, but the whole body has {} bytes", json_size_,
                  body_.size());
    }
    // The tensors stay where they are, just past the end of the JSON.
    Bytes json = std::move(body_);
    binary_ = json.view().substr(json_size_);
    json.DropLast(binary_.size());

    InferInputs inputs(model, limits);
    PORTENT_TRY(
        ReadJsonObject(json, limits, [&](json::object& root) { return ReadRoot(root, inputs, model, limits); }));
    if (!binary_.empty()) {
      return Fail(Code::kInvalid, "{} bytes after the JSON belong to no input; check each binary_data_size",
                  binary_.size());
    }
    PORTENT_TRY(outputs_.Finish(model));
    return std::move(inputs).Finish();
  }

  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    const Tensors& tensors = outputs[0].tensors;
    Bytes out = RoomFor(writes_text() ? CountElements(tensors) : 0);
    out.Append(R"({"model_name":)");
    WriteString(answerer.model, out);
    out.Append(R"(,"model_version":)");
    WriteString(answerer.version, out);
    if (id_) {
      out.Append(R"(,"id":)");
      WriteString(*id_, out);
    }
    out.Append(R"(,"outputs":[)");
    boost::container::small_vector<const Tensor*, 4> binary;
    for (const InferOutputs::Wanted& wanted : outputs_.all()) {
      const Tensor& tensor = tensors[wanted.index];
      if (tensor.form == Form::kAbsent) continue;
      WriteOutput(answerer.signature.outputs[wanted.index].name, tensor, IsBinary(wanted), out);
      if (IsBinary(wanted)) binary.push_back(&tensor);
    }
    Close(']', out);
    out.Append('}');

    const size_t json_size = out.size();
    for (const Tensor* tensor : binary) AppendBinary(*tensor, out);
    return {std::move(out), binary.empty() ? std::nullopt : std::optional(json_size)};
  }

 private:
  [[nodiscard]] bool IsBinary(const InferOutputs::Wanted& wanted) const {
    return wanted.binary.value_or(parameters_.binary.value_or(false));
  }

  Result<void> ReadRoot(json::object& root, InferInputs& inputs, const Signature& model, const Limits& limits) {
    for (json::field field : root) {
      const std::string_view key = field.unescaped_key();
      const Place place(key);
      const FieldValue in{field.value(), place};
      if (in.value.is_null().value()) continue;
      if (key == "inputs") {
        PORTENT_TRY(ReadList(in, [&](FieldValue item) { return ReadInput(item, inputs, limits); }));
      } else if (key == "outputs") {
        PORTENT_TRY(ReadList(in, [&](FieldValue item) { return ReadOutput(item, model, limits); }));
      } else if (key == "parameters") {
        PORTENT_TRY(ReadParameters(in, parameters_, limits));
      } else if (key == "id") {
        PORTENT_TRY(Read(in, id_));
      } else if (key == "model_name" || key == "model_version") {  // KServe's client repeats them here.
        PORTENT_TRY(SkipValue(in.value, limits));
      } else {
        return Fail(Code::kInvalid,
                    "the body has the unknown field {}; the fields are inputs, outputs, parameters and id",
                    Quoted(key));
      }
    }
    return {};
  }

  Result<void> ReadInput(FieldValue in, InferInputs& inputs, const Limits& limits) {
    if (!IsObject(in.value)) return in.place.Expected("an object", in.value);
    json::object object = in.value.get_object();
    Heading heading;
    size_t data_fields = 0;
    bool filled = false;
    const auto is_whole = [&] { return heading.name && heading.datatype && heading.shape; };
    const auto declare = [&] { return inputs.Declare(*heading.name, *heading.datatype, *heading.shape, in.place); };
    const auto fill = [&](json::value& data) -> Result<void> {
      filled = true;
      const TensorSpec& spec = *PORTENT_TRY(declare());
      return inputs.Fill(PORTENT_TRY(ReadTensor(data, spec, in.place["data"], limits)), in.place);
    };
    PORTENT_TRY(ReadHeading(object, heading, in.place, limits, [&](json::value& data) {
      return ++data_fields == 1 && is_whole() ? fill(data) : Result<void>();
    }));

    if (!is_whole()) return in.place.Reject(R"(needs both "datatype" and "shape")");
    const std::optional<uint32_t> size = heading.parameters.binary_size;
    if (data_fields + (size ? 1 : 0) != 1) {
      return in.place.Reject(R"(needs one "data", or else the parameter binary_data_size)");
    }
    if (size > binary_.size()) {
      return in.place.Reject(
          "has a binary_data_size of {}, but only {} bytes are left; check Inference-Header-Content-Length", *size,
          binary_.size());
    }
    if (size) {
      PORTENT_TRY(declare());
      return inputs.FillFromBinary(std::exchange(binary_, binary_.substr(*size)).substr(0, *size), in.place);
    }
    if (filled) return {};
    // The data came before what describes it.
    object.reset().value();
    for (json::field field : object) {
      if (field.escaped_key() == "data") PORTENT_TRY(fill(field.value()));
    }
    return {};
  }

  Result<void> ReadOutput(FieldValue in, const Signature& model, const Limits& limits) {
    if (!IsObject(in.value)) return in.place.Expected("an object", in.value);
    json::object object = in.value.get_object();
    Heading heading;
    PORTENT_TRY(ReadHeading(object, heading, in.place, limits, [&](json::value& /*data*/) -> Result<void> {
      return in.place.Reject(R"(may not have "data")");
    }));
    return outputs_.Add(*heading.name, heading.parameters.binary, model, in.place);
  }

  static void WriteOutput(std::string_view name, const Tensor& tensor, bool binary, Bytes& out) {
    out.Append(R"({"name":)");
    WriteString(name, out);
    out.Append(R"(,"datatype":")");
    out.Append(NamesOf(tensor.dtype).open_inference);
    out.Append(R"(","shape":)");
    WriteShape(tensor.shape, out);
    if (binary || tensor.form == Form::kKeyed) {
      out.Append(R"(,"parameters":{)");
      if (tensor.form == Form::kKeyed) out.Append(fmt::format(R"("keys":{},)", JsonString(KeysParameter(tensor))));
      size_t size = tensor.bytes.size();
      for (const std::string& element : tensor.strings) size += sizeof(uint32_t) + element.size();
      if (binary) out.Append(fmt::format(R"("binary_data_size":{})", size));
      Close('}', out);
    }
    if (!binary) {
      out.Append(R"(,"data":)");
      WriteFlat(tensor, {}, out);
    }
    out.Append("},");
  }

  Bytes body_;
  const size_t json_size_;
  std::string_view binary_;  // What no input has claimed yet.
  std::optional<std::string> id_;
  Parameters parameters_;
  InferOutputs outputs_;
};

}  // namespace

std::unique_ptr<Codec> OpenInferenceCodec(Bytes body, std::optional<size_t> json_size) {
  return std::make_unique<OpenInference>(std::move(body), json_size);
}

}  // namespace portent

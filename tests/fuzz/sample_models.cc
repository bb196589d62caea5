#include "tests/fuzz/sample_models.h"

#include <ranges>

#include "tests/fuzz/harness.h"

namespace portent::fuzz {
namespace {

using enum DType;

TensorSpec Rows(std::string name, DType dtype, Shape row) {
  row.insert(row.begin(), kAnySize);
  return {.name = std::move(name), .dtype = dtype, .shape = std::move(row), .has_batch_axis = true};
}

Signature Echo(const std::vector<TensorSpec>& specs, bool stacks = true) {
  return {.inputs = specs, .outputs = specs, .stacks = stacks, .independent_rows = stacks};
}

Signature Graph(std::vector<TensorSpec> inputs, TensorSpec output) {
  return {.inputs = std::move(inputs), .outputs = {std::move(output)}, .stacks = true};
}

Pipeline Load(const Signature& graph, std::string_view settings = "") {
  Put("sample/tokenizer.json", R"({"pre_tokenizer": {"type": "BertPreTokenizer"}, "model": {"unk_token": "?",
      "continuing_subword_prefix": "##", "max_input_chars_per_word": 9, "vocab": {"?": 0, "a": 1, "##b": 2}}})");
  return Pipeline::Load(graph, Put("sample/portent.toml", settings).parent_path()).value();
}

std::vector<Pipeline> LoadAll() {
  std::vector<TensorSpec> every_type;
  for (const DType dtype : {kUint8, kInt8, kUint16, kInt16, kInt32, kInt64, kString, kBool, kFloat16, kFloat64, kUint32,
                            kUint64, kBfloat16}) {
    every_type.push_back({.name = fmt::format("{}", dtype), .dtype = dtype, .optional = true});
  }
  const std::vector<TensorSpec> forms = {
      {.name = "map", .shape = Shape{kAnySize}, .form = Form::kKeyed},
      {.name = "ids", .shape = Shape{kAnySize}, .form = Form::kKeyed, .key_type = kInt64, .optional = true},
      {.name = "list", .dtype = kInt32, .shape = Shape{kAnySize}, .form = Form::kSequence}};
  const std::vector ids = {Rows("input_ids", kInt64, {kAnySize}), Rows("attention_mask", kInt32, {kAnySize})};
  const TensorSpec logits = Rows("logits", kFloat32, {2});
  return {
      Load(Echo({Rows("x", kFloat32, {2})})),
      Load(Echo({Rows("x", kFloat32, {kAnySize, kAnySize})})),
      Load(Echo({Rows("x", kString, {})})),
      Load(Echo(every_type, /*stacks=*/false)),
      Load(Echo(forms, /*stacks=*/false)),
      Load(Echo({Rows("age", kFloat32, {1}), Rows("count", kInt16, {}), Rows("city", kString, {1}),
                 Rows("member", kBool, {})})),
      Load(
          Graph({Rows("x", kFloat32, {3})}, logits),
          R"(column = [{name = "a", size = 2}, {name = "b", type = "integer", default = 7}, {name = "c", ignore = true}]
              output = {labels = ["no", "yes"], activation = "softmax"})"),
      Load(Graph(ids, Rows("last_hidden_state", kFloat32, {kAnySize, 2})), "text = {max_tokens = 16}"),
      Load(Graph(ids, logits), R"(output = {labels = ["no", "yes"]})"),
      Load(Graph({Rows("pixel_values", kFloat32, {3, kAnySize, kAnySize})}, logits),
           R"(image = {resize = 6, crop = 4, filter = "bicubic", background = 255})"),
      Load(Graph({Rows("pixel_values", kUint8, {kAnySize, kAnySize, 1})}, logits)),
      Load(Echo({forms[0]}, /*stacks=*/false))};
}

void CheckWhole(const Tensor& tensor, DType dtype) {
  if (tensor.form == Form::kAbsent) return;
  for (const Tensor& item : tensor.items) CheckWhole(item, dtype);
  if (tensor.form != Form::kSequence) Require(tensor.dtype == dtype && CountElements(tensor.shape) == tensor.size());
}

// The open axes follow those of the first input.
Tensor Zeros(const TensorSpec& spec, const Tensor& input) {
  Tensor zeros{.dtype = spec.dtype, .shape = *spec.shape};
  for (auto&& [size, given] : std::views::zip(zeros.shape, input.shape)) size = size == kAnySize ? given : size;
  zeros.bytes.Append(std::string(*CountElements(zeros.shape) * ElementSize(spec.dtype), '\0'));
  return zeros;
}

}  // namespace

const Pipeline& TakeModel(std::string_view& input) {
  static const std::vector<Pipeline> models = LoadAll();
  return models[TakeChoice(input, models.size())];
}

std::optional<Batches> Answer(const Pipeline& model, const Batches& inputs) {
  const Signature& graph = model.graph;
  Batches answers;
  for (const Batch& batch : inputs) {
    Require(batch.tensors.size() == graph.inputs.size());
    for (const auto& [tensor, spec] : std::views::zip(batch.tensors, graph.inputs)) {
      CheckWhole(tensor, spec.dtype);
      Require(tensor.form == Form::kAbsent ? spec.optional : tensor.form == spec.form, spec.name);
      Require(tensor.form != Form::kDense || spec.Admits(tensor.shape), spec.name);
    }
    const bool echoes = graph.outputs[0].name == graph.inputs[0].name;
    Result<Batch> answer =
        model.Finish(batch, echoes ? batch.tensors : Tensors{Zeros(graph.outputs[0], batch.tensors[0])});
    if (!answer) return std::nullopt;
    answers.push_back(*std::move(answer));
  }
  return answers;
}

std::optional<Encoded> Serve(Codec& codec, const Pipeline& model) {
  const Patience patience;
  const Result<Batches> inputs = codec.Decode({model, SmallLimits(), patience});
  const std::optional<Batches> outputs = Accepted(inputs) ? Answer(model, *inputs) : std::nullopt;
  if (!outputs) return std::nullopt;
  Encoded reply = codec.Encode(*outputs, {"m", "1", model.graph});
  const std::string_view json = reply.body.view().substr(0, reply.json_size.value_or(SIZE_MAX));
  Require(!codec.writes_text() || IsJson(json), json);
  return reply;
}

}  // namespace portent::fuzz

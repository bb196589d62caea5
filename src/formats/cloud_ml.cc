#include "formats/cloud_ml.h"

#include <algorithm>
#include <ranges>

#include "formats/named_inputs.h"
#include "tensor/json_reader.h"
#include "tensor/json_writer.h"

namespace portent {
namespace {

// A larger batch is no faster on a CPU, and the model's working memory grows with it: linearly for fixed shapes, but
// often with the square of an axis that is left open, such as a text's length.
constexpr size_t kMostStackedElements = size_t{1} << 20;
constexpr size_t kMostStackedOpenElements = size_t{1} << 14;

bool HasOpenRows(const TensorSpec& spec) {
  return !spec.shape || std::ranges::contains(*spec.shape | std::views::drop(1), kAnySize);
}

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

Result<Batch> ReadInstance(json::value instance, const Signature& model, const Place& place, const Limits& limits) {
  size_t rows_read = 0;
  const auto read = [&](json::value value, const TensorSpec& spec, const Place& at) -> Result<Tensor> {
    Tensor tensor = PORTENT_TRY(ReadTensor(value, spec, at, limits));
    if (PORTENT_TRY(AddBatchAxis(tensor, spec, model, at))) ++rows_read;
    return tensor;
  };

  Batch batch{PORTENT_TRY(ReadInputs(instance, model, place, read))};
  batch.rows = rows_read > 0 ? 1 : 0;
  return batch;
}

void WritePrediction(const Batch& batch, size_t row, const Signature& model, std::string_view binary_key, Bytes& out) {
  WriteOutputs(batch.tensors, model, binary_key, out,
               [&](const Tensor& tensor, const TensorSpec& spec, BinaryStrings binary) {
                 if (batch.rows > 0 && spec.has_batch_axis && !tensor.shape.empty() &&
                     std::cmp_equal(tensor.shape[0], batch.rows)) {
                   WriteRow(tensor, row, binary, out);
                 } else {
                   WriteTensor(tensor, binary, out);
                 }
               });
}

class CloudMl final : public JsonCodec {
 public:
  CloudMl(Bytes body, std::string_view binary_key) : JsonCodec(std::move(body)), binary_key_(binary_key) {}

  Result<Batches> Decode(const Signature& model, const Limits& limits) override {
    return DecodeInstances(TakeBody(), model, limits);
  }
  Encoded Encode(const Batches& outputs, const Answerer& answerer) override {
    return {EncodePredictions(outputs, answerer.signature, binary_key_)};
  }

 private:
  const std::string_view binary_key_;
};

}  // namespace

std::unique_ptr<Codec> CloudMlCodec(Bytes body, std::string_view binary_key) {
  return std::make_unique<CloudMl>(std::move(body), binary_key);
}

Result<Batches> ReadInstances(json::value list, const Signature& model, const Limits& limits) {
  if (!IsList(list)) return Fail(Code::kInvalid, R"("instances" must be a list, with an entry for each instance)");
  const bool open_rows = std::ranges::any_of(model.inputs, HasOpenRows);
  const size_t most_stacked = open_rows ? kMostStackedOpenElements : kMostStackedElements;
  const auto joins = [&](const Batch& last, const Batch& next) {
    return model.stacks && last.rows > 0 && next.rows > 0 && CanStack(last.tensors, next.tensors) &&
           HasRows(last.tensors, last.rows) && HasRows(next.tensors, 1) && CountElements(last.tensors) < most_stacked;
  };

  const Place place("instances");
  Batches batches;
  size_t count = 0;
  for (json::value instance : list.get_array()) {
    if (count == limits.max_instances) {
      return Fail(Code::kTooLarge, "there are more than {} instances; send them in several requests", count);
    }
    Batch next = PORTENT_TRY(ReadInstance(instance, model, place[count], limits));
    if (count++ > 0 && joins(batches.back(), next)) {
      Stack(batches.back().tensors, next.tensors);
      ++batches.back().rows;
    } else {
      batches.push_back(std::move(next));
    }
  }
  if (batches.empty()) return Fail(Code::kInvalid, R"("instances" is empty; send at least one instance)");
  return batches;
}

Result<Batches> DecodeInstances(const Bytes& body, const Signature& model, const Limits& limits) {
  Batches batches;
  PORTENT_TRY(ReadJsonObject(body, limits, [&](json::object& root) -> Result<void> {
    for (json::field field : root) {
      const std::string_view key = field.unescaped_key();
      if (key == "instances") {
        if (!batches.empty()) return Fail(Code::kInvalid, R"("instances" is given twice)");
        batches = PORTENT_TRY(ReadInstances(field.value(), model, limits));
      } else if (key == "signature_name" || key == "parameters") {
        PORTENT_TRY(SkipValue(field.value(), limits));
      } else {
        return Fail(Code::kInvalid, R"(the body has the unknown field {}; send {{"instances": [...]}})", Quoted(key));
      }
    }
    if (batches.empty()) return Fail(Code::kInvalid, R"(the body lacks "instances"; send {{"instances": [...]}})");
    return {};
  }));
  return batches;
}

Bytes EncodePredictions(const Batches& outputs, const Signature& model, std::string_view binary_key) {
  size_t elements = 0;
  for (const Batch& batch : outputs) elements += CountElements(batch.tensors);
  Bytes out = RoomFor(elements);
  out.Append(R"({"predictions":[)");
  for (const Batch& batch : outputs) {
    for (size_t row = 0; row < batch.instances(); ++row) {
      WritePrediction(batch, row, model, binary_key, out);
      out.Append(',');
    }
  }
  Close(']', out);
  out.Append('}');
  return out;
}

}  // namespace portent

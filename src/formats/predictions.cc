// The way back for Instances.
#include <algorithm>
#include <numeric>

#include "formats/instances.h"
#include "formats/named_inputs.h"

namespace portent {
namespace {

void WriteLabel(size_t index, const Tensor& scores, const Head& head, Bytes& out) {
  const std::vector<std::string>& labels = head.labels.empty() ? scores.keys : head.labels;
  labels.empty() ? out.Append(fmt::to_string(index)) : WriteString(labels[index], out);
  out.Append(',');
}

// As fields of an object.
void WriteScores(const Tensor& all, size_t row, const Head& head, size_t top_k, Bytes& out) {
  const auto scores = all.elements<float>().subspan(row * all.shape[1], all.shape[1]);
  if (scores.size() == 1) {  // It has no rival, so its label would say nothing.
    out.Append(R"("score":)");
    WriteTensor({.bytes = Bytes(all.bytes.view().substr(row * sizeof(float), sizeof(float)))}, {}, out);
    return;
  }
  out.Append(R"("label":)");
  WriteLabel(std::ranges::max_element(scores) - scores.begin(), all, head, out);
  if (top_k == 0) {
    out.Append(R"("scores":)");
    return WriteRow(all, row, {}, out);
  }
  std::vector<size_t> order(scores.size());
  std::ranges::iota(order, 0);
  const auto best = std::span(order).first(std::min(top_k, order.size()));
  std::ranges::partial_sort(order, order.begin() + std::ssize(best), {},
                            [&](size_t index) { return std::pair(-scores[index], index); });
  Tensor chosen;
  out.Append(R"("labels":[)");
  for (const size_t index : best) {
    WriteLabel(index, all, head, out);
    chosen.Append(scores[index]);
  }
  Close(']', out);
  out.Append(R"(,"scores":)");
  WriteFlat(chosen, {}, out);
}

void WriteGraphOutputs(const Batch& batch, size_t row, const Signature& graph, bool named, std::string_view binary_key,
                       Bytes& out) {
  WriteOutputs(batch.tensors, graph, named, binary_key, out,
               [&](const Tensor& tensor, const TensorSpec& spec, BinaryStrings binary) {
                 if (batch.rows > 0 && spec.has_batch_axis && !tensor.shape.empty() &&
                     std::cmp_equal(tensor.shape[0], batch.rows)) {
                   WriteRow(tensor, row, binary, out);
                 } else {
                   WriteTensor(tensor, binary, out);
                 }
               });
}

// Whether each prediction is just a row of the batch's one tensor.
bool IsBareRows(const Batch& batch, const Pipeline& model) {
  return batch.tensors.size() == 1 && batch.rows > 0 && HasRows(batch.tensors, batch.rows) &&
         (batch.prepared ? model.head->embeds : model.graph.outputs[0].has_batch_axis);
}

}  // namespace

void Instances::WritePredictions(const Batches& outputs, std::string_view binary_key, char end, Bytes& out) const {
  const Pipeline& model = target_.model;
  const bool graph_gives_key = std::ranges::contains(model.graph.outputs, model.key, &TensorSpec::name);
  const auto write = [&](const Batch& batch, size_t row, std::string_view key) {
    const bool is_object = !key.empty() || (batch.prepared ? !model.head->embeds : model.graph.outputs.size() != 1);
    if (is_object) out.Append('{');
    if (!key.empty() && (batch.prepared || !graph_gives_key)) {
      WriteKey(model.key, out);
      out.Append(key);
      out.Append(',');
    }
    if (!batch.prepared) {
      WriteGraphOutputs(batch, row, model.graph, is_object, binary_key, out);
    } else if (model.head->embeds) {
      if (is_object) WriteKey("embedding", out);
      WriteRow(batch.tensors[0], row, {}, out);
    } else {
      WriteScores(batch.tensors[0], row, *model.head, wishes_.top_k ? *wishes_.top_k : model.head->top_k, out);
    }
    if (is_object) Close('}', out);
    out.Append(end);
  };
  size_t number = 0;
  for (const Batch& batch : outputs) {
    if (keys_.empty() && IsBareRows(batch, model) && WriteFloatRows(batch.tensors[0], end, out)) continue;
    for (size_t row = 0; row < batch.instances(); ++row, ++number) {
      write(batch, row, number < keys_.size() ? keys_[number] : std::string_view());
    }
  }
}

void Instances::WriteTruncated(Bytes& out) const {
  if (truncated_.empty()) return;
  out.Append(R"(,"truncated":)");
  WriteShape(truncated_, out);
}

}  // namespace portent

#pragma once

#include "features/table/row.h"
#include "formats/codec.h"

namespace portent {

// What a request may ask for, over what its model's settings say.
struct Wishes {
  std::optional<bool> truncate;
  std::optional<uint32_t> top_k;
};

// Gathers instances of any kind into batches, and then writes a prediction for each. Neighbours of one shape share a
// batch if the model stacks. A fault in an instance is kRejected and names its place.
// Only a limit's refusal leaves anything of it behind.
class Instances {
 public:
  Instances(const Target& target, Wishes wishes) : target_(target), wishes_(wishes) {}

  Result<void> Add(json::value instance, const Place& place);
  // Each of these needs a model that takes its kind.
  Result<void> AddImage(std::string_view file, Cell key, const Place& place);
  Result<void> AddText(std::string_view text, std::optional<std::string_view> pair, Cell key, const Place& place);
  Result<void> AddRow(std::span<const Cell> cells, Cell key, const Place& place);
  // The bytes of a TFRecord: a tf.Example, or else the image, text or string that the model takes.
  Result<void> AddRecord(std::string_view record, const Place& place);

  void DropLast();

  [[nodiscard]] bool TakesText() const { return target_.model.text.has_value(); }
  [[nodiscard]] bool TakesOneString() const { return target_.model.table && target_.model.table->is_one_text(); }
  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] size_t elements() const { return elements_; }
  [[nodiscard]] size_t tokens() const { return tokens_; }
  Batches TakeBatches() { return std::move(batches_); }

  // Each prediction is followed by `end`. `binary_key` is "b" or "b64".
  void WritePredictions(const Batches& outputs, std::string_view binary_key, char end, Bytes& out) const;

  // The numbers of the texts that were cut.
  [[nodiscard]] ShapeView truncated() const { return truncated_; }
  // Writes them as a further field of an object, if there are any.
  void WriteTruncated(Bytes& out) const;

 private:
  struct Glance;
  [[nodiscard]] Glance GlanceAt(json::value& instance) const;
  [[nodiscard]] bool IsRow(const Glance& glance) const;
  std::optional<Cell> JoinPlainRow(json::value& instance);
  Result<void> AddTensors(json::value& instance, const Place& place);
  Result<Tensor> ReadImage(json::value& value, const Place& place) const;
  Result<void> AddTextInstance(json::value& instance, const Place& place);
  Result<void> AddRowInstance(json::value& instance, const Glance& glance, const Place& place);
  Result<void> AddFeatures(std::vector<Feature> features, const Place& place);
  Result<void> Append(Batch next, Cell key);
  Result<void> Count(size_t made_elements, Cell key);

  Target target_;
  Wishes wishes_;
  Batches batches_;
  size_t count_ = 0;
  size_t elements_ = 0;  // That were made, rather than sent.
  size_t tokens_ = 0;
  std::vector<std::string> keys_;  // As JSON. Missing or empty for an instance that has none.
  std::vector<int64_t> truncated_;
};

// A key as JSON. Empty if there is none.
std::string KeyAsJson(Cell key);

// The columns that a file of texts has.
const Table& TextColumns();

}  // namespace portent

#pragma once

#include "features/head.h"
#include "features/image/image_input.h"
#include "features/table/table.h"
#include "features/text/text_input.h"
#include "tensor/batch.h"

namespace portent {

// A tensor model as its callers see it: the graph, what else it can be given, and what is made of its answers to that.
// Any thread may use it.
struct Pipeline {
  Signature graph;
  std::optional<ImageInput> image;  // At most one of these three.
  std::optional<TextInput> text;
  std::optional<Table> table;
  std::string obstacle;  // Why a graph that seems made for images or texts takes only tensors.
  std::optional<Head> head;
  std::string key = "key";  // The field that passes from an instance to its prediction.

  // From the side files and the portent.toml in `folder`.
  static Result<Pipeline> Load(const Signature& graph, const std::filesystem::path& folder);

  // The graph's outputs for `inputs`, through the head if they call for it.
  [[nodiscard]] Result<Batch> Finish(const Batch& inputs, Tensors outputs) const;

  // A line for each step.
  [[nodiscard]] std::vector<std::string> Describe() const;
};

// The files that Load may read, beside portent.toml.
std::vector<std::filesystem::path> PipelineFiles(const std::filesystem::path& folder);

}  // namespace portent

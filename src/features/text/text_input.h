#pragma once

#include "features/text/text_tokenizer.h"
#include "tensor/signature.h"

namespace portent {

class Settings;

// How a text, or a pair of them, becomes all of a model's inputs.
class TextInput {
 public:
  struct Prepared {
    Tensors tensors;  // A batch of one.
    size_t tokens;
    bool truncated;
  };

  // From tokenizer.json, the files that go with it and the [text] table. Empty if the graph takes no token ids, and
  // kUnsupported if it does, but they can't be made.
  static Result<std::optional<TextInput>> Load(const Signature& graph, const std::filesystem::path& folder,
                                               const Settings& table);

  // An error's message continues a sentence about the text.
  [[nodiscard]] Result<Prepared> Prepare(std::string_view text, std::optional<std::string_view> pair,
                                         std::optional<bool> truncate) const;
  [[nodiscard]] Tensors ToTensors(const TextTokenizer::Framed& text) const;

  // Batches of one as a single batch, padded on the right to the longest.
  [[nodiscard]] Tensors Pad(std::span<const Tensors* const> texts) const;
  // Null if the graph takes none.
  [[nodiscard]] const Tensor* MaskIn(const Tensors& inputs) const;

  [[nodiscard]] const TextTokenizer& tokenizer() const { return tokenizer_; }
  // How many tokens of a lone text fit beside the special ones.
  [[nodiscard]] size_t room() const { return max_tokens_ - tokenizer_.Frame({}).ids.size(); }
  [[nodiscard]] std::string Describe() const;

 private:
  enum class Role { kIds, kMask, kTypeIds, kPositions };
  struct Input {
    Role role;
    DType dtype;
  };

  Result<void> ReadInputs(const Signature& graph);
  Result<void> ReadSideFiles(const std::filesystem::path& folder);
  void PadRow(const Input& input, size_t count, Tensor& tensor) const;

  TextTokenizer tokenizer_;
  std::vector<Input> inputs_;
  size_t max_tokens_ = 0;
  size_t fixed_length_ = 0;  // If the graph takes only one.
  int32_t padding_id_ = 0;
  std::string prefix_;
  bool truncates_ = false;
};

}  // namespace portent

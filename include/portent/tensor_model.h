#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portent/error.h"
#include "portent/model_options.h"

namespace portent {

// Types and layouts are the Open Inference Protocol's: "FP32", "INT64", "BOOL" and so on, row-major and
// little-endian. Each element of "BYTES" follows its length, in four bytes.
struct InputTensor {
  std::string name;
  std::string datatype;
  std::vector<int64_t> shape;
  std::span<const std::byte> bytes;
};

struct OutputTensor {
  std::string name;
  std::string datatype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
  std::vector<std::string> keys;  // For scikit-learn's maps, the classes along the last axis.
};

// An ONNX model in this process. Copies share it. Any thread may use it, and their runs take turns.
class TensorModel {
 public:
  // `model` is an ONNX file, its folder, or the name that it was pulled under.
  static Result<TensorModel> Load(const std::filesystem::path& model, const ModelOptions& options = {});

  // As the route :predict, from {"instances": [...]} or an image file's bytes to {"predictions": [...]}.
  [[nodiscard]] Result<std::string> Predict(std::string_view request) const;

  // The bare graph, with its outputs in order.
  [[nodiscard]] Result<std::vector<OutputTensor>> Run(const std::vector<InputTensor>& inputs) const;

 private:
  class Loaded;
  explicit TensorModel(std::shared_ptr<Loaded> loaded);

  std::shared_ptr<Loaded> loaded_;
};

}  // namespace portent

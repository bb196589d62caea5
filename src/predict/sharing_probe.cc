#include "predict/sharing_probe.h"

#include <random>

#include "tensor/batch.h"

namespace portent {
namespace {

constexpr size_t kLargestSharedRow = 4096;
constexpr auto kSlowestSharedRow = std::chrono::microseconds(200);

std::optional<Tensors> RandomRows(const Signature& model, size_t rows, std::mt19937& random) {
  std::normal_distribution<float> normal;
  Tensors inputs;
  for (const TensorSpec& spec : model.inputs) {
    Tensor& tensor = inputs.emplace_back(Tensor{.dtype = spec.dtype, .shape = *spec.shape});
    tensor.shape[0] = static_cast<int64_t>(rows);
    const auto count = CountElements(tensor.shape);
    if (!count || *count > rows * kLargestSharedRow || spec.dtype == DType::kString) return std::nullopt;
    VisitDType(spec.dtype, [&]<class T>(std::type_identity<T>) {
      for (size_t i = 0; i < *count; ++i) {
        if constexpr (std::is_integral_v<T>) {
          tensor.Append(static_cast<T>(1 + random() % 2));  // Good as an index and as a divisor.
        } else if constexpr (!std::is_same_v<T, std::string>) {
          tensor.Append(static_cast<T>(normal(random)));
        }
      }
    });
  }
  return inputs;
}

}  // namespace

bool CanShareRuns(Engine& engine) {
  if (!engine.signature().independent_rows) return false;
  std::mt19937 random(1);
  auto quickest = Clock::duration::max();
  for (size_t rows = 2; rows <= kMostSharedRows; ++rows) {
    const auto inputs = RandomRows(engine.signature(), rows, random);
    if (!inputs) return false;
    const Result<Tensors> together = engine.Run(*inputs, nullptr);
    if (!together || !HasRows(*together, rows)) return false;
    for (size_t row = 0; row < rows; ++row) {
      const auto start = Clock::now();
      if (engine.Run(SliceRows(*inputs, row, 1), nullptr) != SliceRows(*together, row, 1)) return false;
      quickest = std::min(quickest, Clock::now() - start);
    }
    if (quickest > kSlowestSharedRow) return false;
  }
  return true;
}

}  // namespace portent

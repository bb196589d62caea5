#include "predict/probes.h"

#include <algorithm>
#include <random>

#include "tensor/batch.h"

namespace portent {
namespace {

constexpr size_t kLargestSharedRow = 4096;
constexpr auto kSlowestSharedRow = std::chrono::microseconds(200);

// Empty if a row would have more than `largest_row` values, or can't be made up.
std::optional<Tensors> RandomRows(const Signature& model, size_t rows, size_t largest_row, std::mt19937& random) {
  std::normal_distribution<float> normal;
  Tensors inputs;
  for (const TensorSpec& spec : model.inputs) {
    if (!spec.shape || spec.form != Form::kDense || spec.dtype == DType::kString) return std::nullopt;
    Tensor& tensor = inputs.emplace_back(Tensor{.dtype = spec.dtype, .shape = *spec.shape});
    if (!tensor.shape.empty() && tensor.shape[0] == kAnySize) tensor.shape[0] = static_cast<int64_t>(rows);
    if (rows == 1) std::ranges::replace(tensor.shape, kAnySize, 1);
    const auto count = CountElements(tensor.shape);
    if (!count || *count > rows * largest_row) return std::nullopt;
    VisitDType(spec.dtype, [&]<class T>(std::type_identity<T>) {
      for (size_t i = 0; i < *count; ++i) {
        if constexpr (std::is_integral_v<T>) {
          tensor.Append(static_cast<T>(1 + random() % rows % 2));  // Good as an index and as a divisor.
        } else if constexpr (!std::is_same_v<T, std::string>) {
          tensor.Append(static_cast<T>(normal(random)));
        }
      }
    });
  }
  return inputs;
}

}  // namespace

void WarmUp(Engine& engine) {
  constexpr size_t kLargestRow = size_t{1} << 22;
  std::mt19937 random(1);
  const Patience patience{Clock::now() + std::chrono::seconds(5)};
  // A model may well refuse made-up values, so a failure says nothing against it.
  if (const auto inputs = RandomRows(engine.signature(), 1, kLargestRow, random)) {
    std::ignore = engine.Run(*inputs, &patience);
  }
}

bool CanShareRuns(Engine& engine) {
  if (!engine.signature().independent_rows) return false;
  std::mt19937 random(1);
  auto quickest = Clock::duration::max();
  for (size_t rows = 2; rows <= kMostSharedRows; ++rows) {
    const auto inputs = RandomRows(engine.signature(), rows, kLargestSharedRow, random);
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

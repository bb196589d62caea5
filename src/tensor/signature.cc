#include "tensor/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

namespace portent {

bool TensorSpec::Admits(ShapeView actual, size_t skipped) const {
  if (!shape) return true;
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kAnySize || size == wanted; };
  return shape->size() >= skipped && std::ranges::equal(actual, ShapeView(*shape).subspan(skipped), fits);
}

std::optional<size_t> Signature::FindInput(std::string_view name) const {
  const auto found = std::ranges::find(inputs, name, &TensorSpec::name);
  if (found == inputs.end()) return std::nullopt;
  return found - inputs.begin();
}

std::string Signature::InputNames() const {
  if (inputs.empty()) return "none";
  return fmt::format("{:?}", fmt::join(inputs | std::views::transform(&TensorSpec::name), ", "));
}

std::string Describe(const TensorSpec& spec) {
  std::string text = fmt::format("{}{}", spec.dtype, spec.shape ? Describe(*spec.shape) : " of any shape");
  if (spec.form == Form::kKeyed) {
    text = fmt::format("{} from {} to {}", spec.has_batch_axis ? "maps" : "map", spec.key_type, spec.dtype);
  }
  if (spec.form == Form::kSequence) text = "list of " + text;
  return spec.optional ? "optional " + text : text;
}

}  // namespace portent

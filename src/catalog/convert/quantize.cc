#include "catalog/convert/quantize.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "decoder/llama/library.h"

namespace portent {

Result<Quantization> FindQuantization(std::string_view name) {
  for (const Quantization& quantization : kQuantizations) {
    if (boost::iequals(quantization.name, name)) return quantization;
  }
  return Fail(Code::kInvalid, "--quantize is {:?}, but must be one of {}", name,
              fmt::join(kQuantizations | std::views::transform(&Quantization::name), ", "));
}

Result<void> CheckQuantizable(const ModelConfig& model, Quantization quantization) {
  if (!quantization.name.starts_with('q')) return {};
  constexpr uint64_t kBlock = 32;  // Where a type's blocks of 256 do not fit, libllama turns to one with blocks of 32.
  for (const uint64_t row :
       {uint64_t{model.width}, uint64_t{model.feed_forward}, uint64_t{model.heads} * model.head_size}) {
    if (row % kBlock == 0) continue;
    return Fail(Code::kRejected,
                "{} needs rows that are a multiple of {}, and this model has rows of {}; use --quantize f16",
                quantization.name, kBlock, row);
  }
  return {};
}

Result<void> Quantize(const std::filesystem::path& from, const std::filesystem::path& to, Quantization quantization) {
  StartLlama();
  const LlamaErrors errors;
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = quantization.type;
  if (llama_model_quantize(from.c_str(), to.c_str(), &params) != 0) {
    return Fail(Code::kInternal, "cannot quantize to {}: {:?}", quantization.name, errors.Cause());
  }
  return {};
}

}  // namespace portent

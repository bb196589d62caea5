#include "catalog/convert/model_config.h"

#include <fmt/ranges.h>
#include "catalog/convert/unsupported.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>

#include "base/json_file.h"

namespace portent {
namespace {

constexpr std::string_view kFile = "config.json";
constexpr uint32_t kMaxLayers = 512;  // libllama aborts past this.
constexpr uint32_t kMaxSize = 1U << 24;

struct Family {
  std::string_view class_name;
  std::string_view model_type;
  std::string_view architecture;
  std::string_view defaults;  // What transformers assumes of this class, where it differs from kDefaults.
};

constexpr std::string_view kDefaults = R"({"rms_norm_eps": 1e-6, "rope_theta": 10000, "hidden_act": "silu"})";
constexpr std::array<Family, 4> kFamilies{{
    {"LlamaForCausalLM", "llama", "llama", R"({"max_position_embeddings": 2048})"},
    {"MistralForCausalLM", "mistral", "llama",
     R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096})"},
    {"Qwen2ForCausalLM", "qwen2", "qwen2", R"({"max_position_embeddings": 32768, "num_key_value_heads": 32})"},
    {"Qwen3ForCausalLM", "qwen3", "qwen3",
     R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128})"},
}};

// Settings that change the forward pass, each with the one value that libllama implements.
constexpr std::string_view kFixedSettings = R"({"hidden_act": "silu", "partial_rotary_factor": 1, "is_causal": true,
    "use_sliding_window": false, "quantization_config": null, "per_layer_config": null})";

Result<Family> FindFamily(const Json& config) {
  const Json& classes = Member(config, "architectures");
  for (const Family& family : kFamilies) {
    if (classes == Json::array({family.class_name})) return family;
  }
  return Fail(Code::kRejected, "{}: architectures is {}, and only these are converted: {}", kFile, Shown(classes),
              fmt::join(kFamilies | std::views::transform(&Family::class_name), ", "));
}

// A `fallback` of zero makes the setting a required one.
Result<uint32_t> Size(const Json& config, std::string_view key, uint32_t fallback = 0, uint32_t most = kMaxSize) {
  const Json& value = Member(config, key);
  if (value.is_null() && fallback > 0) return fallback;
  if (value.is_number_unsigned() && value >= 1 && value <= most) return value.get<uint32_t>();
  return Fail(Code::kRejected, "{}: {} is {}, but must be a whole number from 1 to {}", kFile, key, Shown(value), most);
}

Result<float> Positive(const Json& config, std::string_view key) {
  const Json& value = Member(config, key);
  if (value.is_number() && value > 0 && std::isnormal(value.get<float>())) return value.get<float>();
  return Fail(Code::kRejected, "{}: {} is {}, but must be a positive number", kFile, key, Shown(value));
}

Result<bool> Flag(const Json& config, std::string_view key) {
  const Json& value = Member(config, key);
  if (value.is_null() || value.is_boolean()) return value == true;
  return Fail(Code::kRejected, "{}: {} is {}, but must be true or false", kFile, key, Shown(value));
}

Result<void> CheckFixedSettings(const Json& config) {
  const Json fixed = Json::parse(kFixedSettings);
  for (const auto& [key, implemented] : fixed.items()) {
    const Json& value = Member(config, key);
    if (!value.is_null() && value != implemented) return Unsupported(kFile, key, value);
  }
  for (const Json& type : Member(config, "layer_types")) {
    if (type != "full_attention") return Unsupported(kFile, "one of layer_types", type);
  }
  return {};
}

Result<void> ReadSizes(const Json& config, ModelConfig& model) {
  model.vocabulary = PORTENT_TRY(Size(config, "vocab_size"));
  model.context = PORTENT_TRY(Size(config, "max_position_embeddings"));
  model.layers = PORTENT_TRY(Size(config, "num_hidden_layers", 0, kMaxLayers));
  model.width = PORTENT_TRY(Size(config, "hidden_size"));
  model.feed_forward = PORTENT_TRY(Size(config, "intermediate_size"));
  model.heads = PORTENT_TRY(Size(config, "num_attention_heads"));
  model.kv_heads = PORTENT_TRY(Size(config, "num_key_value_heads", model.heads));
  model.head_size = PORTENT_TRY(Size(config, "head_dim", model.width / model.heads));
  model.norm_epsilon = PORTENT_TRY(Positive(config, "rms_norm_eps"));
  if (model.heads % model.kv_heads != 0) return Unsupported(kFile, "num_key_value_heads", model.kv_heads);
  const bool heads_fill_width = uint64_t{model.heads} * model.head_size == model.width;
  if (model.head_size % 2 != 0 || (model.architecture == "qwen2" && !heads_fill_width)) {
    return Unsupported(kFile, "head_dim", model.head_size);
  }
  return {};
}

// Llama 3 slows the waves that turn only a few times in the original context, keeps the fast ones, and blends between.
Result<std::vector<float>> Llama3Divisors(const Json& rope, const ModelConfig& model) {
  const double factor = PORTENT_TRY(Positive(rope, "factor"));
  const double few_turns = PORTENT_TRY(Positive(rope, "low_freq_factor"));
  const double many_turns = PORTENT_TRY(Positive(rope, "high_freq_factor"));
  const double context = PORTENT_TRY(Size(rope, "original_max_position_embeddings", model.context));
  if (many_turns <= few_turns) return Unsupported(kFile, "high_freq_factor", many_turns);
  std::vector<float> divisors;
  for (uint32_t i = 0; i < model.head_size; i += 2) {
    const double frequency = std::pow(model.rope_base, -static_cast<double>(i) / model.head_size);
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - few_turns) / (many_turns - few_turns), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
  }
  return divisors;
}

// transformers 4 writes rope_scaling beside rope_theta; transformers 5 writes both inside rope_parameters.
Result<void> ReadRope(const Json& config, ModelConfig& model) {
  const Json& rope = Member(config, Member(config, "rope_scaling").empty() ? "rope_parameters" : "rope_scaling");
  if (!rope.is_null() && !rope.is_object()) return Unsupported(kFile, "the RoPE scaling", rope);
  PORTENT_TRY(CheckFixedSettings(rope));
  model.rope_base = PORTENT_TRY(Positive(rope.contains("rope_theta") ? rope : config, "rope_theta"));
  const Json& type = Member(rope, rope.contains("rope_type") ? "rope_type" : "type");
  if (type == "linear") {
    model.rope_linear_factor = PORTENT_TRY(Positive(rope, "factor"));
  } else if (type == "llama3" && model.architecture == "llama") {
    model.rope_divisors = PORTENT_TRY(Llama3Divisors(rope, model));
  } else if (!type.is_null() && type != "default") {
    return Unsupported(kFile, "rope_type", type);
  }
  return {};
}

Result<void> ReadFamilyTraits(const Json& config, std::string_view model_type, ModelConfig& model) {
  const bool attention_bias = PORTENT_TRY(Flag(config, "attention_bias"));
  if (model_type == "llama") {
    model.qkv_bias = model.attention_output_bias = attention_bias;
    model.feed_forward_bias = PORTENT_TRY(Flag(config, "mlp_bias"));
  } else if (model_type == "mistral") {
    // libllama attends to the whole context, which is the same thing until the window begins to slide.
    const uint32_t window = PORTENT_TRY(Size(config, "sliding_window", model.context));
    if (window < model.context) {
      model.caveats.push_back(
          fmt::format("the context is {} tokens, the model's sliding_window, rather than {}", window, model.context));
      model.context = window;
    }
  } else if (model_type == "qwen2") {
    model.qkv_bias = true;
  } else {
    if (attention_bias) return Unsupported(kFile, "attention_bias", true);
    model.qk_norm = true;
  }
  return {};
}

}  // namespace

Result<void> CheckArchitecture(const std::filesystem::path& folder) {
  PORTENT_TRY(ReadJsonObject(folder / kFile).and_then(FindFamily));
  return {};
}

Result<ModelConfig> ReadModelConfig(const std::filesystem::path& folder) {
  const Json written = PORTENT_TRY(ReadJsonObject(folder / kFile));
  const Family family = PORTENT_TRY(FindFamily(written));
  Json config = Json::parse(kDefaults);
  config.update(Json::parse(family.defaults));
  config.update(written);
  if (config["model_type"] != family.model_type) return Unsupported(kFile, "model_type", config["model_type"]);
  PORTENT_TRY(CheckFixedSettings(config));

  ModelConfig model{.architecture = std::string(family.architecture),
                    .rope_pairs_adjacent = family.architecture == "llama"};
  model.tied_embeddings = PORTENT_TRY(Flag(config, "tie_word_embeddings"));
  PORTENT_TRY(ReadSizes(config, model));
  PORTENT_TRY(ReadRope(config, model));
  PORTENT_TRY(ReadFamilyTraits(config, family.model_type, model));
  return model;
}

}  // namespace portent

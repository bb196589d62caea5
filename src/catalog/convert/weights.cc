#include "catalog/convert/weights.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace portent {
namespace {

// A linear map, embedding or norm, under its names in transformers and in GGUF.
struct Module {
  std::string source;
  std::string name;
  std::vector<int64_t> shape;
  bool bias = false;
  int64_t rotary_rows = 0;
};

std::vector<Module> LayerModules(const ModelConfig& model) {
  const int64_t width = model.width;
  const int64_t inner = model.feed_forward;
  const int64_t head = model.head_size;
  const int64_t rotary = model.rope_pairs_adjacent ? head : 0;
  std::vector<Module> modules{
      {"input_layernorm", "attn_norm", {width}},
      {"self_attn.q_proj", "attn_q", {model.heads * head, width}, model.qkv_bias, rotary},
      {"self_attn.k_proj", "attn_k", {model.kv_heads * head, width}, model.qkv_bias, rotary},
      {"self_attn.v_proj", "attn_v", {model.kv_heads * head, width}, model.qkv_bias},
      {"self_attn.o_proj", "attn_output", {width, model.heads * head}, model.attention_output_bias},
      {"post_attention_layernorm", "ffn_norm", {width}},
      {"mlp.gate_proj", "ffn_gate", {inner, width}, model.feed_forward_bias},
      {"mlp.up_proj", "ffn_up", {inner, width}, model.feed_forward_bias},
      {"mlp.down_proj", "ffn_down", {width, inner}, model.feed_forward_bias},
  };
  if (model.qk_norm) {
    modules.push_back({"self_attn.q_norm", "attn_q_norm", {head}});
    modules.push_back({"self_attn.k_norm", "attn_k_norm", {head}});
  }
  return modules;
}

std::vector<Module> Modules(const ModelConfig& model, bool own_output) {
  std::vector<Module> modules{
      {"model.embed_tokens", "token_embd", {model.vocabulary, model.width}},
      {"model.norm", "output_norm", {model.width}},
  };
  if (own_output) modules.push_back({"lm_head", "output", {model.vocabulary, model.width}});
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    for (Module& module : LayerModules(model)) {
      module.source = fmt::format("model.layers.{}.{}", layer, module.source);
      module.name = fmt::format("blk.{}.{}", layer, module.name);
      modules.push_back(std::move(module));
    }
  }
  return modules;
}

Result<StoredTensor> Take(StoredTensors& stored, const std::string& name, const std::vector<int64_t>& shape) {
  auto entry = stored.extract(name);
  if (!entry) return Fail(Code::kRejected, "the checkpoint lacks {}, which config.json calls for", name);
  if (entry.mapped().shape != shape) {
    return Fail(Code::kRejected, "{} has the shape {}, but config.json calls for {}", name, entry.mapped().shape,
                shape);
  }
  return std::move(entry.mapped());
}

// Reorders each head's rows from a0 a1 ... b0 b1 ... to a0 b0 a1 b1 ...
void InterleaveHalves(std::span<char> bytes, size_t row_bytes, size_t head_rows) {
  std::vector<char> before(head_rows * row_bytes);
  for (size_t start = 0; start < bytes.size(); start += before.size()) {
    std::ranges::copy(bytes.subspan(start, before.size()), before.begin());
    for (size_t row = 0; row < head_rows; ++row) {
      const size_t from = row / 2 + row % 2 * (head_rows / 2);
      std::copy_n(&before[from * row_bytes], row_bytes, &bytes[start + row * row_bytes]);
    }
  }
}

}  // namespace

Result<std::vector<Weight>> MatchWeights(const ModelConfig& model, StoredTensors stored) {
  std::vector<Weight> weights;
  // transformers prefers an output matrix in the checkpoint to the tie that the config asks for.
  for (const Module& module : Modules(model, !model.tied_embeddings || stored.contains("lm_head.weight"))) {
    StoredTensor weight = PORTENT_TRY(Take(stored, module.source + ".weight", module.shape));
    weights.emplace_back(module.name + ".weight", std::move(weight), module.rotary_rows);
    if (!module.bias) continue;
    StoredTensor bias = PORTENT_TRY(Take(stored, module.source + ".bias", {module.shape.front()}));
    weights.emplace_back(module.name + ".bias", std::move(bias), module.rotary_rows);
  }
  for (const auto& [name, tensor] : stored) {
    if (name.ends_with(".rotary_emb.inv_freq")) continue;  // Old checkpoints cache it; transformers recomputes it.
    return Fail(Code::kRejected, "the checkpoint has {:?}, for which config.json leaves no place", name);
  }
  return weights;
}

Result<std::vector<char>> LoadWeight(const Weight& weight) {
  const StoredTensor& source = weight.source;
  std::vector<char> bytes = PORTENT_TRY(ReadTensor(source));
  const int64_t rows = source.shape.front();
  if (weight.rotary_rows > 0) InterleaveHalves(bytes, bytes.size() / rows, weight.rotary_rows);
  if (weight.Type() == source.type) return bytes;
  std::vector<char> widened(rows * sizeof(float));
  ggml_get_type_traits(source.type)->to_float(bytes.data(), reinterpret_cast<float*>(widened.data()), rows);
  return widened;
}

}  // namespace portent

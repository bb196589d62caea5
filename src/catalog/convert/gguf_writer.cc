#include "catalog/convert/gguf_writer.h"

#include <gguf.h>

#include <array>
#include <fstream>
#include <memory>

#include "base/files.h"
#include "decoder/llama/library.h"

namespace portent {
namespace {

void SetModel(gguf_context* gguf, const ModelConfig& model) {
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", model.architecture, name); };
  gguf_set_val_str(gguf, "general.architecture", model.architecture.c_str());
  for (const auto& [name, size] : std::initializer_list<std::pair<std::string_view, uint32_t>>{
           {"vocab_size", model.vocabulary},
           {"context_length", model.context},
           {"block_count", model.layers},
           {"embedding_length", model.width},
           {"feed_forward_length", model.feed_forward},
           {"attention.head_count", model.heads},
           {"attention.head_count_kv", model.kv_heads},
           {"attention.key_length", model.head_size},
           {"attention.value_length", model.head_size},
           {"rope.dimension_count", model.head_size},
       }) {
    gguf_set_val_u32(gguf, key(name).c_str(), size);
  }
  gguf_set_val_f32(gguf, key("attention.layer_norm_rms_epsilon").c_str(), model.norm_epsilon);
  gguf_set_val_f32(gguf, key("rope.freq_base").c_str(), model.rope_base);
  if (model.rope_linear_factor != 1) {
    gguf_set_val_str(gguf, key("rope.scaling.type").c_str(), "linear");
    gguf_set_val_f32(gguf, key("rope.scaling.factor").c_str(), model.rope_linear_factor);
  }
}

void SetStrings(gguf_context* gguf, const char* key, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  gguf_set_arr_str(gguf, key, pointers.data(), pointers.size());
}

void SetVocabulary(gguf_context* gguf, const Vocabulary& vocabulary) {
  const TextSplitting& splitting = vocabulary.splitting;
  const size_t size = vocabulary.tokens.size();
  gguf_set_val_str(gguf, "tokenizer.ggml.model", splitting.sentencepiece ? "llama" : "gpt2");
  gguf_set_val_str(gguf, "tokenizer.ggml.pre", splitting.pre_tokenizer.c_str());
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_space_prefix", splitting.space_prefix);
  SetStrings(gguf, "tokenizer.ggml.tokens", vocabulary.tokens);
  gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, vocabulary.types.data(), size);
  if (splitting.sentencepiece) {
    gguf_set_arr_data(gguf, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, vocabulary.scores.data(), size);
  } else {
    SetStrings(gguf, "tokenizer.ggml.merges", vocabulary.merges);
  }

  const auto set_id = [&](std::string_view role, std::optional<uint32_t> id) {
    if (id) gguf_set_val_u32(gguf, fmt::format("tokenizer.ggml.{}_token_id", role).c_str(), *id);
  };
  set_id("bos", vocabulary.begin.value_or(vocabulary.ends.front()));  // Left out, libllama picks an arbitrary token.
  set_id("unknown", vocabulary.unknown);
  set_id("padding", vocabulary.padding);
  constexpr std::array kEndRoles{"eos", "eot", "eom"};
  for (size_t i = 0; i < vocabulary.ends.size(); ++i) set_id(kEndRoles.at(i), vocabulary.ends[i]);
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_bos_token", vocabulary.add_begin);
  gguf_set_val_bool(gguf, "tokenizer.ggml.add_eos_token", vocabulary.add_end);
  if (!vocabulary.chat_template.empty()) {
    gguf_set_val_str(gguf, "tokenizer.chat_template", vocabulary.chat_template.c_str());
  }
}

void DeclareTensor(gguf_context* gguf, const std::string& name, ggml_type type, const std::vector<int64_t>& shape) {
  const std::unique_ptr<ggml_context, decltype(&ggml_free)> arena(
      ggml_init({.mem_size = ggml_tensor_overhead(), .no_alloc = true}), ggml_free);
  const std::vector<int64_t> innermost_first(shape.rbegin(), shape.rend());
  ggml_tensor* tensor = ggml_new_tensor(arena.get(), type, static_cast<int>(shape.size()), innermost_first.data());
  gguf_add_tensor(gguf, ggml_set_name(tensor, name.c_str()));
}

}  // namespace

Result<void> WriteGguf(const std::filesystem::path& file, const std::string& name, const ModelConfig& model,
                       const Vocabulary& vocabulary, std::span<const Weight> weights,
                       const std::function<void(uint64_t done, uint64_t total)>& written) {
  StartLlama();
  const std::unique_ptr<gguf_context, decltype(&gguf_free)> gguf(gguf_init_empty(), gguf_free);
  gguf_set_val_str(gguf.get(), "general.name", name.c_str());
  SetModel(gguf.get(), model);
  SetVocabulary(gguf.get(), vocabulary);
  const std::vector<float>& divisors = model.rope_divisors;
  if (!divisors.empty()) DeclareTensor(gguf.get(), "rope_freqs.weight", GGML_TYPE_F32, {std::ssize(divisors)});
  uint64_t total = 0;
  for (const Weight& weight : weights) {
    DeclareTensor(gguf.get(), weight.name, weight.Type(), weight.source.shape);
    total += weight.source.bytes;
  }

  std::ofstream out(file, std::ios::binary);
  const std::string zeros(gguf_get_alignment(gguf.get()), '\0');
  const auto append = [&](std::span<const char> bytes) -> Result<void> {
    out.write(bytes.data(), std::ssize(bytes));
    out.write(zeros.data(), static_cast<std::streamsize>(GGML_PAD(bytes.size(), zeros.size()) - bytes.size()));
    if (!out.flush()) return SystemFault("write", file);
    return {};
  };
  std::vector<char> header(gguf_get_meta_size(gguf.get()));
  gguf_get_meta_data(gguf.get(), header.data());
  PORTENT_TRY(append(header));
  PORTENT_TRY(append({reinterpret_cast<const char*>(divisors.data()), divisors.size() * sizeof(float)}));
  uint64_t done = 0;
  for (const Weight& weight : weights) {
    PORTENT_TRY(LoadWeight(weight).and_then(append));
    written(done += weight.source.bytes, total);
  }
  return {};
}

}  // namespace portent

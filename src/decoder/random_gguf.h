#pragma once

#include <fmt/format.h>
#include <ggml-cpp.h>

#include <cmath>
#include <deque>
#include <filesystem>
#include <random>
#include <vector>

namespace portent {

// A Llama-like GGUF file with seeded random weights, for tests and for timing.
class RandomGguf {
 public:
  struct Shape {
    std::string architecture = "llama";
    ggml_type type = GGML_TYPE_Q8_0;
    bool mixed = false;  // Some matrices are Q6_K, by the rule of Q4_K_M and Q5_K_M.
    uint32_t layers = 2;
    uint32_t hidden = 256;
    uint32_t feed_forward = 512;
    uint32_t heads = 4;
    uint32_t kv_heads = 2;
    uint32_t head_size = 64;
    uint32_t vocabulary = 300;
    uint32_t context = 1024;
  };

  explicit RandomGguf(Shape shape) : shape_(std::move(shape)) {
    const auto key = [&](const char* name) { return fmt::format("{}.{}", shape_.architecture, name); };
    gguf_set_val_str(metadata(), "general.architecture", shape_.architecture.c_str());
    gguf_set_val_str(metadata(), "tokenizer.ggml.model", "none");
    gguf_set_val_f32(metadata(), key("attention.layer_norm_rms_epsilon").c_str(), 1e-5F);
    const std::pair<const char*, uint32_t> sizes[] = {{"block_count", shape_.layers},
                                                      {"embedding_length", shape_.hidden},
                                                      {"feed_forward_length", shape_.feed_forward},
                                                      {"attention.head_count", shape_.heads},
                                                      {"attention.head_count_kv", shape_.kv_heads},
                                                      {"attention.key_length", shape_.head_size},
                                                      {"attention.value_length", shape_.head_size},
                                                      {"context_length", shape_.context},
                                                      {"vocab_size", shape_.vocabulary}};
    for (const auto& [name, size] : sizes) gguf_set_val_u32(metadata(), key(name).c_str(), size);
    AddMatrix("token_embd.weight", shape_.hidden, shape_.vocabulary, /*finer=*/true);
    AddVector("output_norm.weight", shape_.hidden);
    for (uint32_t layer = 0; layer < shape_.layers; ++layer) AddLayer(layer);
  }

  // It has no tokenizer unless one is added here.
  [[nodiscard]] gguf_context* metadata() const { return gguf_.get(); }

  bool Write(const std::filesystem::path& file) const {
    return gguf_write_to_file(metadata(), file.c_str(), /*only_meta=*/false);
  }

 private:
  void AddLayer(uint32_t layer) {
    const auto name = [&](const char* part) { return fmt::format("blk.{}.{}", layer, part); };
    const uint32_t eighth = shape_.layers / 8;
    const bool finer = layer < eighth || layer >= 7 * shape_.layers / 8 || (layer - eighth) % 3 == 2;
    const uint32_t queries = shape_.heads * shape_.head_size;
    const uint32_t keys = shape_.kv_heads * shape_.head_size;
    for (const char* part : {"attn_norm.weight", "ffn_norm.weight"}) AddVector(name(part), shape_.hidden);
    AddMatrix(name("attn_q.weight"), shape_.hidden, queries);
    AddMatrix(name("attn_k.weight"), shape_.hidden, keys);
    AddMatrix(name("attn_v.weight"), shape_.hidden, keys, finer);
    AddMatrix(name("attn_output.weight"), queries, shape_.hidden);
    for (const char* part : {"ffn_gate.weight", "ffn_up.weight"}) {
      AddMatrix(name(part), shape_.hidden, shape_.feed_forward);
    }
    AddMatrix(name("ffn_down.weight"), shape_.feed_forward, shape_.hidden, finer);
    if (shape_.architecture == "qwen2") {
      AddVector(name("attn_q.bias"), queries);
      for (const char* part : {"attn_k.bias", "attn_v.bias"}) AddVector(name(part), keys);
    }
    if (shape_.architecture == "qwen3") {
      for (const char* part : {"attn_q_norm.weight", "attn_k_norm.weight"}) AddVector(name(part), shape_.head_size);
    }
  }

  void AddVector(const std::string& name, int64_t size) {
    Add(name, GGML_TYPE_F32, size, 1, std::normal_distribution<float>(1, 0.2F));
  }

  void AddMatrix(const std::string& name, int64_t columns, int64_t rows, bool finer = false) {
    const ggml_type type = finer && shape_.mixed ? GGML_TYPE_Q6_K : shape_.type;
    Add(name, type, columns, rows, std::normal_distribution<float>(0, 1 / std::sqrt(static_cast<float>(columns))));
  }

  // Quantizing is slow, so a large tensor repeats the blocks of its start.
  void Add(const std::string& name, ggml_type type, int64_t columns, int64_t rows,
           std::normal_distribution<float> normal) {
    constexpr int64_t kMostDistinct = int64_t{256} * 521;
    ggml_tensor* tensor = ggml_set_name(ggml_new_tensor_2d(tensors_.get(), type, columns, rows), name.c_str());
    std::vector<float> values(std::min(rows * columns, kMostDistinct));
    for (float& value : values) value = normal(random_);
    std::vector<char>& bytes = data_.emplace_back(ggml_nbytes(tensor));
    const size_t distinct = ggml_quantize_chunk(type, values.data(), bytes.data(), 0, 1, std::ssize(values), nullptr);
    for (size_t i = distinct; i < bytes.size(); ++i) bytes[i] = bytes[i - distinct];
    tensor->data = bytes.data();
    gguf_add_tensor(metadata(), tensor);
  }

  Shape shape_;
  std::mt19937 random_{1};
  std::deque<std::vector<char>> data_;
  ggml_context_ptr tensors_{ggml_init({.mem_size = size_t{1} << 20, .no_alloc = true})};
  gguf_context_ptr gguf_{gguf_init_empty()};
};

}  // namespace portent

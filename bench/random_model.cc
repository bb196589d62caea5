// Writes random weights in a real model's shape, with another GGUF's tokenizer padded out to the shape's vocabulary.
// Usage: random_model SHAPE TYPE TOKENIZER.gguf OUT.gguf, where TYPE is ggml's name, or q4_K_M or q5_K_M.
#include <map>

#include "decoder/random_gguf.h"

namespace portent {
namespace {

// Layers, hidden, feed-forward, heads, KV heads, head size and vocabulary.
const std::map<std::string, RandomGguf::Shape> kShapes = {
    {"smollm2-135m", {"llama", {}, false, 30, 576, 1536, 9, 3, 64, 49'152}},
    {"smollm2-360m", {"llama", {}, false, 32, 960, 2560, 15, 5, 64, 49'152}},
    {"qwen2.5-0.5b", {"qwen2", {}, false, 24, 896, 4864, 14, 2, 64, 151'936}},
    {"qwen3-0.6b", {"qwen3", {}, false, 28, 1024, 3072, 16, 8, 128, 151'936}},
    {"llama3.2-1b", {"llama", {}, false, 16, 2048, 8192, 32, 8, 64, 128'256}},
    {"smollm2-1.7b", {"llama", {}, false, 24, 2048, 8192, 32, 32, 64, 49'152}},
    {"llama3.2-3b", {"llama", {}, false, 28, 3072, 8192, 24, 8, 128, 128'256}},
};

ggml_type FindType(std::string_view name) {
  for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
    if (name == ggml_type_name(static_cast<ggml_type>(type))) return static_cast<ggml_type>(type);
  }
  throw std::invalid_argument("there is no such type");
}

void CopyTokenizer(const char* file, size_t size, gguf_context* out) {
  const gguf_context_ptr source(gguf_init_from_file(file, {.no_alloc = true}));
  if (!source) throw std::invalid_argument("cannot read the tokenizer's file");
  for (int64_t id = gguf_get_n_kv(source.get()); id-- > 0;) {
    const std::string key = gguf_get_key(source.get(), id);
    if (!key.starts_with("tokenizer.")) gguf_remove_key(source.get(), key.c_str());
  }
  gguf_set_kv(out, source.get());

  const int64_t tokens = gguf_find_key(source.get(), "tokenizer.ggml.tokens");
  const size_t known = gguf_get_arr_n(source.get(), tokens);
  const auto* known_types = static_cast<const int32_t*>(
      gguf_get_arr_data(source.get(), gguf_find_key(source.get(), "tokenizer.ggml.token_type")));
  std::vector<std::string> padding(size);
  std::vector<const char*> spellings(size);
  std::vector<int32_t> types(size, 1);
  for (size_t i = 0; i < size; ++i) {
    spellings[i] =
        i < known ? gguf_get_arr_str(source.get(), tokens, i) : (padding[i] = fmt::format("pad{}", i)).c_str();
    if (i < known) types[i] = known_types[i];
  }
  gguf_set_arr_str(out, "tokenizer.ggml.tokens", spellings.data(), size);
  gguf_set_arr_data(out, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(), size);
}

}  // namespace
}  // namespace portent

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::string_view type = argv[2];
  portent::RandomGguf::Shape shape = portent::kShapes.at(argv[1]);
  shape.mixed = type.ends_with("_M");
  shape.type = portent::FindType(type.substr(0, type.size() - (shape.mixed ? 2 : 0)));
  shape.context = 16'384;
  const portent::RandomGguf model(shape);
  portent::CopyTokenizer(argv[3], shape.vocabulary, model.metadata());
  return model.Write(argv[4]) ? 0 : 1;
}

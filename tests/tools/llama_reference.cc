// What bare libllama makes of a GGUF file, as a truth that shares no code with Portent.
// Usage: llama_reference MODEL.gguf, then one JSON request a line on stdin. Each gets one line on stdout.
//   {"tokenize": TEXT, "special": false, "add_special": false}  ->  {"ids": [...]}
//   {"logits": IDS}                                             ->  {"logits": [[...], ...]}, a row for each position
//   {"logits": IDS, "file": PATH}                               ->  {"shape": [ROWS, COLUMNS]}, with raw f32 in PATH
//   {"generate": IDS, "count": N, "ignore_eos": false}          ->  {"ids": [...], "text": TEXT}, less the end token
//   {"describe": true}                                          ->  {"metadata": {...}, "ends": [...]}
// `special` reads control tokens spelled out in TEXT; `add_special` adds those the model wants around a text.
// A request that fails gets {"error": TEXT}.
#include <llama.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Json = nlohmann::json;
using Tokens = std::vector<llama_token>;
using Context = std::unique_ptr<llama_context, decltype(&llama_free)>;

class Reference {
 public:
  explicit Reference(llama_model* model)
      : model_(model), vocab_(llama_model_get_vocab(model)), size_(llama_vocab_n_tokens(vocab_)) {}

  [[nodiscard]] Json Answer(const Json& request) const {
    if (request.contains("tokenize")) return Tokenize(request);
    if (request.contains("logits")) return Logits(request);
    if (request.contains("generate")) return Generate(request);
    if (request.contains("describe")) return Describe();
    throw std::runtime_error("ask for tokenize, logits, generate or describe");
  }

 private:
  [[nodiscard]] Json Tokenize(const Json& request) const {
    const std::string text = request.at("tokenize");
    const auto run = [&](Tokens& ids) {
      return llama_tokenize(vocab_, text.data(), static_cast<int>(text.size()), ids.data(),
                            static_cast<int>(ids.size()), request.value("add_special", false),
                            request.value("special", false));
    };
    Tokens ids;
    ids.resize(-run(ids));  // With no room, it returns the room it needs, negated.
    run(ids);
    return {{"ids", ids}};
  }

  [[nodiscard]] Json Logits(const Json& request) const {
    const Tokens ids = request.at("logits");
    const Context context = Open(ids.size());
    Decode(context, ids, /*every_row=*/true);
    std::vector<std::vector<float>> rows;
    for (int i = 0; i < std::ssize(ids); ++i) {
      const float* row = llama_get_logits_ith(context.get(), i);
      rows.emplace_back(row, row + size_);
    }
    if (!request.contains("file")) return {{"logits", rows}};
    std::ofstream out(request.at("file").get<std::string>(), std::ios::binary);
    out.exceptions(std::ios::failbit | std::ios::badbit);
    for (const auto& row : rows) {
      out.write(reinterpret_cast<const char*>(row.data()), std::ssize(std::as_bytes(std::span(row))));
    }
    out.close();
    return {{"shape", {ids.size(), size_}}};
  }

  [[nodiscard]] Json Generate(const Json& request) const {
    Tokens input = request.at("generate");
    const size_t count = request.at("count");
    const Context context = Open(input.size() + count);
    Tokens ids;
    std::string text;
    while (ids.size() < count) {
      Decode(context, input, /*every_row=*/false);
      const float* row = llama_get_logits_ith(context.get(), -1);
      const auto best = static_cast<llama_token>(std::max_element(row, row + size_) - row);
      if (llama_vocab_is_eog(vocab_, best) && !request.value("ignore_eos", false)) break;
      ids.push_back(best);
      text +=
          Text([&](char* out, int room) { return std::abs(llama_token_to_piece(vocab_, best, out, room, 0, false)); });
      input = {best};
    }
    return {{"ids", ids}, {"text", text}};
  }

  [[nodiscard]] Json Describe() const {
    Json metadata;
    for (int i = 0; i < llama_model_meta_count(model_); ++i) {
      metadata[Text([&](char* out, int room) { return llama_model_meta_key_by_index(model_, i, out, room); })] =
          Text([&](char* out, int room) { return llama_model_meta_val_str_by_index(model_, i, out, room); });
    }
    Tokens ends;
    for (llama_token id = 0; id < size_; ++id) {
      if (llama_vocab_is_eog(vocab_, id)) ends.push_back(id);
    }
    return {{"metadata", metadata}, {"ends", ends}};
  }

  // `write` fills a buffer if it has room, and returns the text's length either way.
  static std::string Text(const auto& write) {
    std::string text(write(nullptr, 0), '\0');
    write(text.data(), static_cast<int>(text.size()) + 1);
    return text;
  }

  // Keys and values stay in f32, so that the only rounding is that of the weights.
  [[nodiscard]] Context Open(size_t length) const {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = static_cast<uint32_t>(std::max<size_t>(length, 32));
    params.n_threads = params.n_threads_batch = 1;
    params.type_k = params.type_v = GGML_TYPE_F32;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    params.op_offload = false;
    Context context(llama_init_from_model(model_, params), llama_free);
    if (!context) throw std::runtime_error("cannot open a context");
    return context;
  }

  static void Decode(const Context& context, Tokens ids, bool every_row) {
    std::vector<int8_t> wanted(ids.size(), 1);
    llama_batch batch = llama_batch_get_one(ids.data(), static_cast<int>(ids.size()));
    if (every_row) batch.logits = wanted.data();
    if (llama_decode(context.get(), batch) != 0) throw std::runtime_error("cannot decode these ids");
  }

  llama_model* model_;
  const llama_vocab* vocab_;
  int size_;
};

void LogErrors(ggml_log_level level, const char* text, void* /*user_data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: llama_reference MODEL.gguf\n";
    return 2;
  }
  llama_log_set(LogErrors, nullptr);
  llama_backend_init();
  llama_model_params params = llama_model_default_params();
  params.n_gpu_layers = 0;
  const std::unique_ptr<llama_model, decltype(&llama_model_free)> model(llama_model_load_from_file(argv[1], params),
                                                                        llama_model_free);
  if (!model) return 1;

  const Reference reference(model.get());
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = reference.Answer(Json::parse(line));
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}

#include "decoder/llama/llama_decoder.h"

#include <algorithm>
#include <vector>

#include "decoder/cpu/gguf_file.h"
#include "decoder/llama/library.h"
#include "decoder/llama/model.h"

namespace portent {
namespace {

bool KeepsOnlyLatestState(const llama_model* model) {
  return llama_model_is_recurrent(model) || llama_model_is_hybrid(model);
}

size_t ContextSize(const llama_model* model, const DecoderOptions& options) {
  return std::min<size_t>(llama_model_n_ctx_train(model), options.most_context);
}

// From the header, since libllama tells only of the first layer, which in a hybrid model may have no attention.
size_t CacheBytesPerToken(const llama_model* model, const GgufFile& gguf) {
  const std::string prefix = fmt::format("{}.attention.", gguf.Text("general.architecture").value_or(""));
  const int head_size = llama_model_n_embd(model) / std::max(1, llama_model_n_head(model));
  const double width =
      gguf.Number(prefix + "key_length").value_or(head_size) + gguf.Number(prefix + "value_length").value_or(head_size);
  const std::span<const uint32_t> by_layer = gguf.Counts(prefix + "head_count_kv");
  const size_t heads = by_layer.empty() ? static_cast<size_t>(llama_model_n_layer(model)) * llama_model_n_head_kv(model)
                                        : std::ranges::fold_left(by_layer, size_t{0}, std::plus());
  return sizeof(ggml_fp16_t) * heads * static_cast<size_t>(width);
}

// libllama fills its whole cache at load, so it gets room for a few contexts rather than the whole budget.
size_t CacheTokens(const llama_model* model, size_t token_bytes, const DecoderOptions& options) {
  constexpr size_t kContexts = 4;
  const size_t wanted = kContexts * ContextSize(model, options);
  return token_bytes == 0 ? wanted : std::clamp<size_t>(options.kv_cache_bytes / token_bytes, 1, wanted);
}

class LlamaDecoder final : public Decoder {
 public:
  LlamaDecoder(llama_model_ptr model, llama_context_ptr context, const DecoderOptions& options, std::string name,
               size_t gpu_memory_bytes)
      : model_(std::move(model)),
        context_(std::move(context)),
        info_{.name = std::move(name),
              .vocabulary_size = static_cast<size_t>(llama_vocab_n_tokens(llama_model_get_vocab(model_.get()))),
              .context_size = std::min<size_t>(ContextSize(model_.get(), options), llama_n_ctx_seq(context_.get())),
              .max_sequences = llama_n_seq_max(context_.get()),
              .parameters = llama_model_n_params(model_.get()),
              .gpu_memory_bytes = gpu_memory_bytes},
        lengths_(info_.max_sequences) {}

  ~LlamaDecoder() override { llama_batch_free(batch_); }

  [[nodiscard]] const DecoderInfo& info() const override { return info_; }

  Result<void> Decode(std::span<const Input> inputs) override {
    batch_.n_tokens = 0;
    output_rows_.clear();
    for (const Input& input : inputs) {
      for (size_t i = 0; i < input.tokens.size(); ++i) {
        const int32_t row = batch_.n_tokens++;
        const bool is_output = i + input.outputs >= input.tokens.size();
        batch_.token[row] = input.tokens[i];
        batch_.pos[row] = static_cast<llama_pos>(lengths_[input.sequence] + i);
        batch_.n_seq_id[row] = 1;
        batch_.seq_id[row][0] = static_cast<llama_seq_id>(input.sequence);
        batch_.logits[row] = static_cast<int8_t>(is_output);
        if (is_output) output_rows_.push_back(row);
      }
    }
    if (Result<void> ran = RunBatch(); !ran) {
      for (const Input& input : inputs) Remove(input.sequence, lengths_[input.sequence]);
      return ran;
    }
    for (const Input& input : inputs) lengths_[input.sequence] += input.tokens.size();
    return {};
  }

  [[nodiscard]] std::span<const float> Logits(size_t output) const override {
    return {llama_get_logits_ith(context_.get(), output_rows_[output]), info_.vocabulary_size};
  }

  size_t Fork(SequenceId from, SequenceId to, size_t length) override {
    if (length == 0 || (length < lengths_[from] && KeepsOnlyLatestState(model_.get()))) return 0;
    llama_memory_seq_cp(llama_get_memory(context_.get()), static_cast<llama_seq_id>(from),
                        static_cast<llama_seq_id>(to), 0, static_cast<llama_pos>(length));
    return lengths_[to] = length;
  }

  size_t Trim(SequenceId sequence, size_t length) override {
    if (length >= lengths_[sequence]) return lengths_[sequence];
    if (KeepsOnlyLatestState(model_.get())) length = 0;
    Remove(sequence, length);
    return lengths_[sequence] = length;
  }

 private:
  // A lost GPU is reported by an exception, perhaps only once its work is waited for.
  Result<void> RunBatch() try {
    const LlamaErrors errors;
    const int32_t status = llama_decode(context_.get(), batch_);
    if (status == 1) return Fail(Code::kBusy, "the KV cache is full");
    if (status != 0) return Fail(Code::kInternal, "libllama failed: {}", errors.Cause());
    llama_synchronize(context_.get());
    return {};
  } catch (const std::exception& error) {
    return Fail(Code::kInternal, "libllama failed: {}", error.what());
  }

  void Remove(SequenceId sequence, size_t from) {
    llama_memory_seq_rm(llama_get_memory(context_.get()), static_cast<llama_seq_id>(sequence),
                        static_cast<llama_pos>(from), -1);
  }

  llama_model_ptr model_;
  llama_context_ptr context_;
  DecoderInfo info_;
  std::vector<size_t> lengths_;
  llama_batch batch_ = llama_batch_init(kMaxStepTokens, 0, 1);
  std::vector<int32_t> output_rows_;
};

}  // namespace

Result<std::unique_ptr<Decoder>> LoadLlamaDecoder(const std::filesystem::path& file, const DecoderOptions& options,
                                                  std::string name, ggml_backend_dev_t gpu) {
  llama_model_ptr model = PORTENT_TRY(LoadLlamaModel(file, ModelParts::kEverything, gpu));
  const auto not_causal = Fail(Code::kInvalid, "it is not a decoder-only language model, the only kind of GGUF served");
  if (llama_model_has_encoder(model.get()) || llama_model_is_diffusion(model.get()) ||
      llama_model_n_ctx_train(model.get()) <= 0) {
    return not_causal;
  }

  llama_context_params params = llama_context_default_params();
  const size_t token_bytes = CacheBytesPerToken(model.get(), PORTENT_TRY(GgufFile::Open(file)));
  params.n_ctx = static_cast<uint32_t>(CacheTokens(model.get(), token_bytes, options));
  params.n_ctx = std::max<uint32_t>(params.n_ctx, Decoder::kMaxStepTokens);  // Or it would cap the step.
  params.n_batch = params.n_ubatch = Decoder::kMaxStepTokens;
  params.n_seq_max = KeepsOnlyLatestState(model.get()) ? 8 : 64;
  params.n_threads = params.n_threads_batch = static_cast<int32_t>(options.threads);
  params.kv_unified = true;  // Lets sequences share a prefix.
  params.swa_full = true;    // Lets a sequence be trimmed to any length.

  const LlamaErrors errors;
  llama_context_ptr context(llama_init_from_model(model.get(), params));
  if (!context) return Fail(Code::kInvalid, "libllama cannot run it: {}", errors.Cause());
  if (llama_get_memory(context.get()) == nullptr) return not_causal;
  size_t free = 0;
  size_t total = 0;
  if (gpu != nullptr) ggml_backend_dev_memory(gpu, &free, &total);
  return std::make_unique<LlamaDecoder>(std::move(model), std::move(context), options, std::move(name), total);
}

}  // namespace portent

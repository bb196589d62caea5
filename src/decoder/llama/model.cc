#include "decoder/llama/model.h"

#include "decoder/llama/library.h"

namespace portent {

Result<llama_model_ptr> LoadLlamaModel(const std::filesystem::path& file, ModelParts parts, ggml_backend_dev_t gpu) {
  StartLlama();
  ggml_backend_dev_t devices[] = {gpu, nullptr};
  llama_model_params params = llama_model_default_params();
  params.devices = devices;
  params.n_gpu_layers = gpu != nullptr ? -1 : 0;  // All or none.
  params.vocab_only = parts == ModelParts::kVocabulary;
  params.use_mmap = false;  // A mapped file that is overwritten would change the weights, or crash us.

  const LlamaErrors errors;
  llama_model_ptr model(llama_model_load_from_file(file.c_str(), params));
  if (!model) return Fail(Code::kInvalid, "libllama cannot load it: {}", errors.Cause());
  return model;
}

}  // namespace portent

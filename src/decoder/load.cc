#include "decoder/load.h"

#include "decoder/cpu/cpu_decoder.h"
#include "decoder/llama/gpu.h"
#include "decoder/llama/llama_decoder.h"

namespace portent {

Result<std::unique_ptr<Decoder>> LoadDecoder(const std::filesystem::path& file, const DecoderOptions& options) {
  std::error_code unreadable;
  if (auto* gpu = PORTENT_TRY(ChooseGpu(options.device, std::filesystem::file_size(file, unreadable)))) {
    auto offloaded =
        LoadLlamaDecoder(file, options, fmt::format("libllama, on the GPU {}", ggml_backend_dev_description(gpu)), gpu);
    if (offloaded || options.device == Device::kGpu) return offloaded;
  }
  auto ours = LoadCpuDecoder(file, options);
  if (ours || ours.error().code != Code::kRejected) return ours;
  return LoadLlamaDecoder(file, options, fmt::format("libllama, because {}", ours.error().message));
}

}  // namespace portent

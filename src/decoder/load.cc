#include "decoder/load.h"

#include "decoder/cpu/cpu_decoder.h"
#include "decoder/llama/llama_decoder.h"

namespace portent {

Result<std::unique_ptr<Decoder>> LoadDecoder(const std::filesystem::path& file, const DecoderOptions& options) {
  auto ours = LoadCpuDecoder(file, options);
  if (ours || ours.error().code != Code::kRejected) return ours;
  return LoadLlamaDecoder(file, options, fmt::format("libllama, because {}", ours.error().message));
}

}  // namespace portent

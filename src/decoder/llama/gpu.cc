#include "decoder/llama/gpu.h"

#include <dlfcn.h>

#include <boost/algorithm/string/predicate.hpp>
#include <filesystem>

#include "base/environment.h"
#include "decoder/llama/library.h"

namespace portent {
namespace {

Result<void> LoadNamedBackEnd() {
  const std::string path = Variable("GGML_BACKEND_PATH");
  if (path.empty() || ggml_backend_load(path.c_str()) != nullptr) return {};
  const bool opens = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr;  // ggml doesn't pass the reason on.
  return Fail(Code::kFailedToLoadLibrary, "cannot load the library that GGML_BACKEND_PATH names: {}",
              opens ? "it is not a back end for this libllama and this machine" : dlerror());
}

// ggml registers Vulkan only if some driver loads. That is a fault if there is a GPU, or a driver was named.
bool DriverFailed() {
  if (ggml_backend_reg_by_name("Vulkan") != nullptr || std::getenv("GGML_DISABLE_VULKAN") != nullptr) return false;
  std::error_code unreadable;
  return !Variable("VK_DRIVER_FILES").empty() || !Variable("VK_ICD_FILENAMES").empty() ||
         std::filesystem::exists("/dev/dri/renderD128", unreadable) ||
         std::filesystem::exists("/dev/nvidia0", unreadable);
}

bool Suits(ggml_backend_dev_t gpu, Device device, size_t model_bytes) {
  const auto type = ggml_backend_dev_type(gpu);
  if (device == Device::kGpu) return type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU;
  if (type != GGML_BACKEND_DEVICE_TYPE_GPU) return false;
  // ggml calls a software rasterizer a GPU once GGML_VK_VISIBLE_DEVICES has let it in.
  for (const char* rasterizer : {"llvmpipe", "lavapipe", "swiftshader", "basic render"}) {
    if (boost::icontains(ggml_backend_dev_description(gpu), rasterizer)) return false;
  }
  size_t free = 0;
  size_t total = 0;
  ggml_backend_dev_memory(gpu, &free, &total);
  return free > model_bytes;
}

}  // namespace

Result<ggml_backend_dev_t> ChooseGpu(Device device, size_t model_bytes) {
  if (device == Device::kCpu) return nullptr;
  StartLlama();
  static const Result<void> named_back_end = LoadNamedBackEnd();
  PORTENT_TRY(Result<void>(named_back_end));
  // From the last, so that a back end that was named comes before the built-in ones.
  for (size_t registry = ggml_backend_reg_count(); registry-- > 0;) {
    for (size_t i = 0; i < ggml_backend_reg_dev_count(ggml_backend_reg_get(registry)); ++i) {
      ggml_backend_dev_t gpu = ggml_backend_reg_dev_get(ggml_backend_reg_get(registry), i);
      if (Suits(gpu, device, model_bytes)) return gpu;
    }
  }
  if (device == Device::kAuto) return nullptr;
  if (DriverFailed()) {
    return Fail(Code::kFailedToLoadLibrary,
                "no Vulkan driver would load; install the GPU's driver, or use --device cpu");
  }
  return Fail(Code::kGpuBlocked, "a GPU is required, but there is none or it is disabled; use --device auto or cpu");
}

}  // namespace portent

#pragma once

#include <ggml-backend.h>

#include "base/error.h"
#include "portent/device.h"

namespace portent {

// The GPU that a model of this size should run on, through libllama, or null for the CPU. Only Device::kGpu can fail
// for want of one. A back end that GGML_BACKEND_PATH names, such as CUDA's, must load unless the CPU is asked for.
Result<ggml_backend_dev_t> ChooseGpu(Device device, size_t model_bytes);

}  // namespace portent

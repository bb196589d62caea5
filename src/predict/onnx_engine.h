#pragma once

#include <filesystem>
#include <memory>

#include "portent/device.h"
#include "predict/engine.h"

namespace portent {

struct EngineOptions {
  size_t threads;        // That each run is spread over.
  Device device;         // Unless the CPU is asked for, CUDA is used if this build of ONNX Runtime has that provider.
  size_t max_run_bytes;  // Beside the weights.
};

Result<std::unique_ptr<Engine>> LoadOnnxEngine(const std::filesystem::path& file, const EngineOptions& options);

// Registers its operators, which takes tens of milliseconds. The first load does this if nothing has.
void StartOnnxRuntime();

}  // namespace portent

#pragma once

#include <filesystem>
#include <memory>

#include "portent/device.h"
#include "predict/engine.h"

namespace portent {

// Loads a model into ONNX Runtime, which spreads each run over `threads`. Unless the CPU is asked for, it runs on
// CUDA if this build of ONNX Runtime has that provider.
Result<std::unique_ptr<Engine>> LoadOnnxEngine(const std::filesystem::path& file, size_t threads, Device device);

}  // namespace portent

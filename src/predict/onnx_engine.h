#pragma once

#include <filesystem>
#include <memory>

#include "predict/engine.h"

namespace portent {

// Loads a model into ONNX Runtime, which spreads each run over `threads`.
Result<std::unique_ptr<Engine>> LoadOnnxEngine(const std::filesystem::path& file, size_t threads);

}  // namespace portent

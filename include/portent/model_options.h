#pragma once

#include <filesystem>
#include <optional>

#include "portent/device.h"

namespace portent {

struct ModelOptions {
  std::optional<size_t> threads;  // By default, what the CPU affinity and cgroup allow.
  Device device = Device::kAuto;

  // For language models.
  std::optional<size_t> kv_cache_bytes;
  std::filesystem::path safety_model;  // The folder of an ONNX text classifier.
};

}  // namespace portent

#pragma once

#include <string>

namespace portent {

enum class Device {
  kAuto,  // A discrete GPU if there is one with room for the model, and otherwise the CPU.
  kCpu,
  kGpu,  // A language model fails to load without one.
};

enum class LoadModelResult {
  kSuccess,
  kGpuBlocked,           // A GPU is required, but is disabled or absent.
  kFailedToLoadLibrary,  // An engine's or a driver's library is missing or won't load.
};

// How fast this machine would run a model of the size that Chromium ships.
enum class PerformanceClass {
  kError,  // The measurement failed.
  kGpuBlocked,
  kFailedToLoadLibrary,
  kVeryLow,
  kLow,
  kMedium,
  kHigh,
  kVeryHigh,
};

struct DevicePerformance {
  PerformanceClass performance_class = PerformanceClass::kError;
  std::string error;  // Why there is no measurement, for the first three classes.

  std::string decoder;
  double parameters = 0;
  double input_tokens_per_second = 0;
  double output_tokens_per_second = 0;
  double scale = 0;  // The rates are multiplied by this before they meet the thresholds.
  double memory_mib = 0;
  bool cached = false;
};

}  // namespace portent

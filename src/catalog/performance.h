#pragma once

#include <filesystem>

#include "base/clock.h"
#include "generate/language_model.h"

namespace portent {

// Times the model through a session, which takes from under a second to a minute, and keeps the result in `state`.
DevicePerformance MeasurePerformance(LanguageModel& model, const std::filesystem::path& state,
                                     const Patience& patience = {});

// The same, unless `state` has a measurement of this file on this machine with these settings.
DevicePerformance RecallOrMeasurePerformance(LanguageModel& model, const std::filesystem::path& state,
                                             const Patience& patience = {});

// For when there is no model to measure, because of `error`.
DevicePerformance Unmeasured(const Error& error);

// Chromium's thresholds. The rates are for a model of its size.
PerformanceClass Classify(double input_rate, double output_rate, double memory_mib);

}  // namespace portent

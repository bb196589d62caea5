#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>

#include "base/clock.h"

namespace portent {

// A histogram of seconds, from 25 microseconds to a minute.
class Timings : public prometheus::Histogram {
 public:
  Timings() : Histogram(BucketBoundaries{25e-6, 1e-4, 25e-5, 1e-3, 25e-4, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}) {}

  void Add(Clock::duration time) { Observe(std::chrono::duration<double>(time).count()); }
};

// What is counted for one version of a model. Any thread may add to it.
struct ModelMetrics {
  Timings successes;  // From a request's arrival to its answer.
  Timings failures;
  Timings queue;
  Timings runs;
  prometheus::Histogram batch_rows{prometheus::Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32, 64, 256, 1024}};

  Timings first_token;
  prometheus::Counter context_tokens;  // Added by AddContext.
  prometheus::Counter prompt_tokens;   // The context and input of each Execute.
  prometheus::Counter cached_tokens;   // Of those, the ones that were not read again.
  prometheus::Counter output_tokens;

  void CountRequest(bool succeeded, Clock::time_point start) {
    (succeeded ? successes : failures).Add(Clock::now() - start);
  }
};

}  // namespace portent

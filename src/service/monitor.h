#pragma once

#include <deque>

#include "catalog/catalog.h"
#include "service/visit.h"

namespace portent {

// Names, counts and logs requests. Any thread may use it.
class Monitor {
 public:
  struct Options {
    bool metrics = true;
    bool log_every_request = false;  // Otherwise only those that failed through no fault of the caller's.
  };

  explicit Monitor(Options options);

  // The counts last as long as the monitor.
  RouteCounts& Register(std::string route);

  // The caller's own id if it is fit for a log and a header, and otherwise a new one.
  std::string RequestId(std::string_view offered);

  // `failure` is null for a success. Its message is not logged, since it may quote the payload.
  void Finish(const Visit& visit, const Error* failure) const;

  // In Prometheus's text format.
  [[nodiscard]] Result<std::string> Report(std::span<const ModelStatus> models) const;

 private:
  const Options options_;
  std::atomic<uint64_t> next_id_;
  mutable std::mutex mutex_;
  std::deque<RouteCounts> routes_;
};

}  // namespace portent

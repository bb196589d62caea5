#pragma once

#include <array>
#include <atomic>

#include "base/clock.h"
#include "catalog/keys.h"
#include "catalog/names.h"

namespace portent {

// How the requests to one route or RPC have ended.
struct RouteCounts {
  const std::string route;
  std::atomic<uint64_t> successes{};
  std::array<std::atomic<uint64_t>, std::to_underlying(Code::kInternal) + 1> failures{};
};

// One request, whichever transport brought it.
struct Visit {
  std::string id;
  Clock::time_point start = Clock::now();
  std::stop_token stop;  // Requested when the caller hangs up.
  RouteCounts* counts = nullptr;
  ModelName name;                  // What it is about. The Gate fills in the project if there is none.
  std::shared_ptr<const Key> key;  // Null if the server has no keys.

  [[nodiscard]] std::string_view key_id() const { return key ? std::string_view(key->id) : ""; }
};

}  // namespace portent

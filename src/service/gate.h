#pragma once

#include "service/visit.h"

namespace portent {

// What a route or RPC asks of its caller. It has no default, so none can be added without a rule.
class Access {
 public:
  enum Level {
    kAnyone,  // Health.
    kAnyKey,  // What belongs to a key, or to no project.
    kViewer,  // On the project that the request is about.
    kEditor,
  };

  constexpr Access(Level level) : level_(level) {}
  constexpr operator Level() const { return level_; }

 private:
  Level level_;
};

// The one place where callers are checked. Any thread may use it.
class Gate {
 public:
  Gate(std::filesystem::path state, std::string project) : keys_(std::move(state)), project_(std::move(project)) {}

  Result<bool> NeedsKeys(Clock::time_point now = Clock::now()) { return keys_.HasKeys(now); }

  // `authorization` is the value of that header. Sets the visit's key, and its project if it names none.
  Result<void> Admit(Access access, std::string_view authorization, Visit& visit);

 private:
  KeyRing keys_;
  const std::string project_;
};

}  // namespace portent

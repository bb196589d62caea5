#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "base/text.h"

namespace portent {

// 128 random bits, in hexadecimal.
Result<std::string> NewId();

// Things that callers refer to by unguessable ids, and that go away when unused for too long.
// T is a shared pointer to something with IsBusy(). Any thread may use it.
template <class T>
class Registry {
 public:
  Registry(std::string_view noun, size_t capacity, Clock::duration idle_timeout)
      : noun_(noun), capacity_(capacity), idle_timeout_(idle_timeout) {}

  Result<std::string> Add(T item, Clock::time_point now = Clock::now()) {
    const std::lock_guard lock(mutex_);
    if (now >= next_sweep_) {
      std::erase_if(entries_, [&](const auto& entry) { return HasExpired(entry.second, now); });
      next_sweep_ = now + std::chrono::seconds(1);
    }
    if (entries_.size() >= capacity_) {
      return Fail(Code::kBusy, "there are already {} {}s; reuse one, or wait for one to end", capacity_, noun_);
    }
    std::string id = PORTENT_TRY(NewId());
    entries_[id] = {std::move(item), now};
    return id;
  }

  Result<T> Use(std::string_view id, Clock::time_point now = Clock::now()) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(id);
    if (found == entries_.end() || HasExpired(found->second, now)) {
      return Fail(Code::kNotFound, "there is no {} {}: it has ended, or went unused for {} seconds; start another",
                  noun_, Quoted(id), std::chrono::duration<double>(idle_timeout_).count());
    }
    found->second.last_used = now;
    return found->second.item;
  }

  Result<T> Remove(std::string_view id) {
    T item = PORTENT_TRY(Use(id));
    const std::lock_guard lock(mutex_);
    entries_.erase(std::string(id));
    return item;
  }

 private:
  struct Entry {
    T item;
    Clock::time_point last_used;
  };

  [[nodiscard]] bool HasExpired(const Entry& entry, Clock::time_point now) const {
    return now - entry.last_used > idle_timeout_ && !entry.item->IsBusy();
  }

  const std::string_view noun_;
  const size_t capacity_;
  const Clock::duration idle_timeout_;
  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  Clock::time_point next_sweep_;
};

}  // namespace portent

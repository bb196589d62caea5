#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "base/ids.h"
#include "base/text.h"

namespace portent {

// Things that their owners refer to by unguessable ids, and that go away when unused for too long. To anyone else they
// don't exist. T is a shared pointer to something with IsBusy(). Any thread may use it.
template <class T>
class Registry {
 public:
  Registry(std::string_view noun, size_t capacity, Clock::duration idle_timeout, std::string id_prefix = "")
      : noun_(noun), capacity_(capacity), idle_timeout_(idle_timeout), id_prefix_(std::move(id_prefix)) {}

  Result<std::string> Add(T item, std::string_view owner, Clock::time_point now = Clock::now()) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= capacity_) {
      return Fail(Code::kBusy, "there are already {} {}s; reuse one, or wait for one to end", capacity_, noun_);
    }
    std::string id = id_prefix_ + PORTENT_TRY(NewId());
    entries_[id] = {std::move(item), std::string(owner), now};
    return id;
  }

  Result<T> Use(std::string_view id, std::string_view owner, Clock::time_point now = Clock::now()) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(id);
    if (found == entries_.end() || found->second.owner != owner || HasExpired(found->second, now)) {
      return Fail(Code::kNotFound,
                  "there is no {} {}: it has ended, went unused for {} seconds, or is another key's; start another",
                  noun_, Quoted(id), std::chrono::duration<double>(idle_timeout_).count());
    }
    found->second.last_used = now;
    return found->second.item;
  }

  Result<T> Remove(std::string_view id, std::string_view owner) {
    T item = PORTENT_TRY(Use(id, owner));
    const std::lock_guard lock(mutex_);
    entries_.erase(std::string(id));
    return item;
  }

  void Expire(Clock::time_point now = Clock::now()) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [&](const auto& entry) { return HasExpired(entry.second, now); });
  }

 private:
  struct Entry {
    T item;
    std::string owner;
    Clock::time_point last_used;
  };

  [[nodiscard]] bool HasExpired(const Entry& entry, Clock::time_point now) const {
    return now - entry.last_used > idle_timeout_ && !entry.item->IsBusy();
  }

  const std::string_view noun_;
  const size_t capacity_;
  const Clock::duration idle_timeout_;
  const std::string id_prefix_;
  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace portent

#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/files.h"

namespace portent {

enum class Role { kViewer, kEditor };  // An editor may do all that a viewer may.

std::string_view NameOf(Role role);

inline constexpr std::string_view kEveryProject = "*";

// What is kept of an API key. The secret itself is not: only its SHA-256.
struct Key {
  std::string id;  // Not secret: it names the key in lists and logs.
  Role role = Role::kViewer;
  std::string project;
  std::string created;
  std::string revoked;  // Empty while it is valid.
  std::string hash;

  [[nodiscard]] bool Covers(std::string_view name) const { return project == name || project == kEveryProject; }
};

// These work on keys.db in the state folder, whether or not a server is running. AddKey returns the secret.
Result<std::string> AddKey(const std::filesystem::path& state, Role role, std::string_view project);
Result<std::vector<Key>> ListKeys(const std::filesystem::path& state);
Result<void> RevokeKey(const std::filesystem::path& state, std::string_view id);

// A server's view of the keys, at most a millisecond old. Any thread may use it.
class KeyRing {
 public:
  explicit KeyRing(std::filesystem::path state) : state_(std::move(state)) {}

  // True from the first key on, even if all are revoked or their file is removed.
  Result<bool> HasKeys(Clock::time_point now = Clock::now());

  // The valid key with this secret, or null if no key has ever existed. Otherwise an error.
  Result<std::shared_ptr<const Key>> Find(std::string_view secret, Clock::time_point now = Clock::now());

 private:
  Result<void> Refresh(Clock::time_point now);

  const std::filesystem::path state_;
  std::mutex mutex_;
  Clock::time_point next_look_;
  std::optional<FileMark> read_;  // Of the file that `valid_` came from.
  bool has_keys_ = false;
  std::map<std::string, std::shared_ptr<const Key>, std::less<>> valid_;  // By hash.
};

}  // namespace portent

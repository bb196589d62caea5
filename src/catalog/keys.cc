#include "catalog/keys.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>

#include "base/ids.h"
#include "base/text.h"
#include "catalog/database.h"

namespace portent {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSchema[] = {
    "CREATE TABLE keys (id TEXT PRIMARY KEY, role TEXT NOT NULL, project TEXT NOT NULL, created TEXT NOT NULL,"
    " revoked TEXT NOT NULL, sha256 TEXT NOT NULL) STRICT"};

fs::path KeysFile(const fs::path& state) { return state / "keys.db"; }

// A secret is 128 random bits, so a slow or salted hash would add nothing.
class SecretHash {
 public:
  explicit SecretHash(std::string_view secret) {
    // Fetching the algorithm and making a context each cost more than the hash.
    static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    thread_local const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    std::array<unsigned char, 32> digest{};
    if (EVP_DigestInit_ex2(context.get(), algorithm, nullptr) != 1 ||
        EVP_DigestUpdate(context.get(), secret.data(), secret.size()) != 1 ||
        EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
      throw std::runtime_error("OpenSSL cannot compute SHA-256");
    }
    boost::algorithm::hex_lower(digest, hex_.begin());
  }

  [[nodiscard]] std::string_view hex() const { return {hex_.data(), hex_.size()}; }

 private:
  std::array<char, 64> hex_{};
};

Result<std::vector<Key>> ReadKeys(const fs::path& state, std::chrono::milliseconds wait) {
  std::vector<Key> keys;
  // Only a file that surely isn't there means no keys. One that can't be seen must not open the server to everyone.
  if (std::error_code error; !fs::exists(KeysFile(state), error) && !error) return keys;
  // A first key that could not be stored leaves an empty file, and a reader should not have to write to it.
  if (std::error_code error; fs::file_size(KeysFile(state), error) == 0) return keys;
  Database database = PORTENT_TRY(Database::Open(KeysFile(state), kSchema, wait));
  for (const auto& row : PORTENT_TRY(database.Query("SELECT * FROM keys ORDER BY rowid"))) {
    keys.push_back(
        {row[0], row[1] == NameOf(Role::kEditor) ? Role::kEditor : Role::kViewer, row[2], row[3], row[4], row[5]});
  }
  return keys;
}

}  // namespace

std::string_view NameOf(Role role) { return role == Role::kEditor ? "editor" : "viewer"; }

Result<std::string> AddKey(const fs::path& state, Role role, std::string_view project) {
  constexpr size_t kIdLength = 8;
  std::error_code reported_below;
  fs::create_directories(state, reported_below);
  if (!Descriptor(KeysFile(state), O_RDWR | O_CREAT)) return SystemFault("write", KeysFile(state));
  Database database = PORTENT_TRY(Database::Open(KeysFile(state), kSchema));
  const std::string id = PORTENT_TRY(NewId()).substr(0, kIdLength);
  std::string secret = fmt::format("portent_{}_{}", id, PORTENT_TRY(NewId()));
  PORTENT_TRY(database.Run("INSERT INTO keys VALUES (?, ?, ?, ?, '', ?)",
                           {id, NameOf(role), project, Rfc3339(), SecretHash(secret).hex()}));
  return secret;
}

Result<std::vector<Key>> ListKeys(const fs::path& state) { return ReadKeys(state, Database::kUsualWait); }

Result<void> RevokeKey(const fs::path& state, std::string_view id) {
  const std::vector<Key> keys = PORTENT_TRY(ListKeys(state));
  const auto key =
      std::ranges::find_if(keys, [&](const Key& k) { return k.id == id || k.hash == SecretHash(id).hex(); });
  if (key == keys.end()) {
    return Fail(Code::kNotFound, "no key in {:?} has that id; `portent keys list` shows the ids", state.string());
  }
  Database database = PORTENT_TRY(Database::Open(KeysFile(state), kSchema));
  return database.Run("UPDATE keys SET revoked = ? WHERE id = ? AND revoked = ''", {Rfc3339(), key->id});
}

Result<void> KeyRing::Refresh(Clock::time_point now) {
  if (now < next_look_) return {};
  // A backup tool may have turned on SQLite's write-ahead log, and changes then go there first.
  const FileMark mark = std::max(MarkOf(KeysFile(state_)), MarkOf(KeysFile(state_) += "-wal"),
                                 [](const FileMark& a, const FileMark& b) { return a.changed_ns < b.changed_ns; });
  if (mark != read_) {
    // While another process holds the lock its change isn't made yet, so the keys that we have are still right.
    const bool has_read = next_look_ != Clock::time_point();
    const auto found = ReadKeys(state_, has_read ? std::chrono::milliseconds(0) : Database::kUsualWait);
    if (!found) return has_read && found.error().code == Code::kBusy ? Result<void>() : std::unexpected(found.error());
    const std::vector<Key>& keys = *found;
    has_keys_ = has_keys_ || !keys.empty();
    valid_.clear();
    for (const Key& key : keys) {
      if (key.revoked.empty()) valid_[key.hash] = std::make_shared<Key>(key);
    }
    // File times move in ticks, so a second change just after this one might leave the same mark.
    const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(mark.changed_ns);
    read_ = abs(age) > std::chrono::milliseconds(20) ? std::optional(mark) : std::nullopt;
  }
  next_look_ = now + std::chrono::milliseconds(1);
  return {};
}

Result<bool> KeyRing::HasKeys(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  PORTENT_TRY(Refresh(now));
  return has_keys_;
}

Result<std::shared_ptr<const Key>> KeyRing::Find(std::string_view secret, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  if (!Refresh(now)) return Fail(Code::kUnavailable, "the server cannot read its keys; `portent keys list` says why");
  if (!has_keys_) return nullptr;
  if (secret.empty()) {
    return Fail(Code::kUnauthenticated, R"(this server needs a key; send the header "Authorization: Bearer KEY")");
  }
  const auto found = valid_.find(SecretHash(secret).hex());
  if (found != valid_.end()) return found->second;
  return Fail(Code::kUnauthenticated, "the key is unknown or revoked; get another from `portent keys add`");
}

}  // namespace portent

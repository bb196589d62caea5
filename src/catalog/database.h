#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

struct sqlite3;

namespace portent {

// An SQLite file whose values are all text, for one thread at a time. A change is on the disk when its call returns.
class Database {
 public:
  static constexpr std::chrono::milliseconds kUsualWait{10'000};

  using Row = std::vector<std::string>;
  using Values = std::initializer_list<std::string_view>;

  // `steps[i]` takes the schema from version i to i + 1; those that the file lacks are run. A file from a later
  // release is refused. An empty path gives a database in memory. Any call fails with kBusy if another process
  // holds a lock for longer than `wait`.
  static Result<Database> Open(const std::filesystem::path& file, std::span<const char* const> steps,
                               std::chrono::milliseconds wait = kUsualWait);

  Result<std::vector<Row>> Query(std::string_view sql, Values values = {});
  Result<void> Run(std::string_view sql, Values values = {});

  // All of `changes` or, if it fails, none.
  Result<void> Transaction(const std::function<Result<void>()>& changes);

 private:
  Database(std::filesystem::path file, sqlite3* connection);
  Result<size_t> SchemaVersion();
  [[nodiscard]] std::unexpected<Error> Fault() const;

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace portent

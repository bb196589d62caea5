#include "catalog/database.h"

#include <sqlite3.h>

namespace portent {

Database::Database(std::filesystem::path file, sqlite3* connection)
    : file_(std::move(file)), connection_(connection, sqlite3_close) {}

Result<Database> Database::Open(const std::filesystem::path& file, std::span<const char* const> steps,
                                std::chrono::milliseconds wait) {
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(file.empty() ? ":memory:" : std::filesystem::absolute(file).c_str(), &connection);
  Database database(file, connection);
  if (opened != SQLITE_OK) return database.Fault();
  sqlite3_busy_timeout(connection, static_cast<int>(wait.count()));
  PORTENT_TRY(database.Run("PRAGMA synchronous = EXTRA"));
  if (PORTENT_TRY(database.SchemaVersion()) == steps.size()) return database;

  PORTENT_TRY(database.Transaction([&] -> Result<void> {
    const size_t version = PORTENT_TRY(database.SchemaVersion());  // Another process may have got here first.
    if (version > steps.size()) {
      return Fail(
          Code::kUnavailable,
          "{:?} has schema version {}, and this Portent knows only up to {}; upgrade, or choose another --state",
          file.string(), version, steps.size());
    }
    for (const char* step : steps.subspan(version)) {
      if (sqlite3_exec(connection, step, nullptr, nullptr, nullptr) != SQLITE_OK) return database.Fault();
    }
    return database.Run(fmt::format("PRAGMA user_version = {}", steps.size()));
  }));
  return database;
}

Result<size_t> Database::SchemaVersion() { return std::stol(PORTENT_TRY(Query("PRAGMA user_version"))[0][0]); }

Result<std::vector<Database::Row>> Database::Query(std::string_view sql, Values values) {
  sqlite3_stmt* statement = nullptr;
  const int prepared =
      sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (prepared != SQLITE_OK) return Fault();
  for (int index = 0; const std::string_view value : values) {
    const char* text = value.empty() ? "" : value.data();  // A null pointer would bind NULL.
    if (sqlite3_bind_text64(statement, ++index, text, value.size(), SQLITE_STATIC, SQLITE_UTF8) != SQLITE_OK) {
      return Fault();
    }
  }

  std::vector<Row> rows;
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row.emplace_back(text, text + sqlite3_column_bytes(statement, column));
    }
  }
  if (status != SQLITE_DONE) return Fault();
  return rows;
}

Result<void> Database::Run(std::string_view sql, Values values) {
  return Query(sql, values).transform([](const auto& /*rows*/) {});
}

Result<void> Database::Transaction(const std::function<Result<void>()>& changes) {
  PORTENT_TRY(Run("BEGIN IMMEDIATE"));
  Result<void> outcome = changes().and_then([&] { return Run("COMMIT"); });
  if (!outcome) std::ignore = Run("ROLLBACK");  // SQLite may have done so already.
  return outcome;
}

std::unexpected<Error> Database::Fault() const {
  const int cause = sqlite3_errcode(connection_.get());
  const Code code = cause == SQLITE_BUSY ? Code::kBusy : cause == SQLITE_FULL ? Code::kUnavailable : Code::kInternal;
  return Fail(code, "cannot use {:?}: {}", file_.string(), sqlite3_errmsg(connection_.get()));
}

}  // namespace portent

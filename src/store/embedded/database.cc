#include "store/embedded/database.h"

#include <sqlite3.h>

#include <atomic>

namespace sandbar {
namespace {

// The second is for writes that come faster than the other thread can fold them.
constexpr int kPagesToFoldAside = 2'000;
constexpr int kPagesToFoldNow = 16'000;
// It is given up in steps, since whatever has filled the disk will take the rest of each.
constexpr uint64_t kSpareBytes = uint64_t{8} << 20U;
constexpr uint64_t kSpareStepBytes = uint64_t{128} << 10U;

// A row written to `removals` removes an object and records that version, in one statement.
constexpr const char* kTables = R"sql(
  PRAGMA journal_mode = WAL;
  CREATE TABLE IF NOT EXISTS objects (
    resource TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL,
    version INTEGER NOT NULL, json TEXT NOT NULL,
    PRIMARY KEY (resource, namespace, name));
  CREATE TABLE IF NOT EXISTS last_removal (id INTEGER PRIMARY KEY, version INTEGER NOT NULL);
  CREATE TEMP VIEW removals AS SELECT resource, namespace, name, version FROM objects;
  CREATE TEMP TRIGGER remove INSTEAD OF INSERT ON removals BEGIN
    DELETE FROM objects
      WHERE resource = NEW.resource AND namespace = NEW.namespace AND name = NEW.name;
    REPLACE INTO last_removal VALUES (1, NEW.version);
  END;
)sql";

void bind_text(sqlite3_stmt* statement, int at, std::string_view text) {
  sqlite3_bind_text(statement, at, text.data(), static_cast<int>(text.size()), SQLITE_STATIC);
}

void bind_row(sqlite3_stmt* statement, std::string_view resource, const Key& key,
              uint64_t version) {
  bind_text(statement, 1, resource);
  bind_text(statement, 2, key.ns);
  bind_text(statement, 3, key.name);
  sqlite3_bind_int64(statement, 4, static_cast<sqlite3_int64>(version));
}

std::string_view column_text(sqlite3_stmt* statement, int at) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, at));
  return {text, static_cast<size_t>(sqlite3_column_bytes(statement, at))};
}

bool lacked_space(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  return code == SQLITE_FULL ||
         ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) &&
          sqlite3_system_errno(connection) == ENOSPC) ||
         sqlite3_extended_errcode(connection) == SQLITE_IOERR_SHMSIZE;
}

int fold_log(sqlite3* connection) {
  return sqlite3_wal_checkpoint_v2(connection, nullptr, SQLITE_CHECKPOINT_PASSIVE, nullptr,
                                   nullptr);
}

}  // namespace

struct Database::Checkpointer {
  Connection connection;
  std::atomic<bool> busy = false;
};

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(Executor& executor, Path file)
    : executor_(executor),
      file_(std::move(file)),
      spare_(file_.native() + "-spare", kSpareBytes),
      checkpointer_(std::make_shared<Checkpointer>()) {}

Database::~Database() = default;

Result<std::unique_ptr<Database>> Database::open(Executor& executor, const Path& file) {
  TRY(open_file(file, O_RDWR | O_CREAT, 0600));  // SQLite would let everyone read it.
  std::unique_ptr<Database> database(new Database(executor, file));
  Result<> prepared = database->prepare_all();
  while (prepared.failed_with(Code::kNoSpace) && database->spare_.give_up(kSpareStepBytes)) {
    prepared = database->prepare_all();
  }
  TRY(prepared);
  database->spare_.take();
  return database;
}

Result<Database::Connection> Database::connect() const {
  sqlite3* raw = nullptr;
  const int opened =
      sqlite3_open_v2(file_.c_str(), &raw, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection(raw);
  constexpr const char* kSettings =
      "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; SELECT 1 FROM sqlite_master";
  if (opened != SQLITE_OK || sqlite3_exec(raw, kSettings, nullptr, nullptr, nullptr) != SQLITE_OK) {
    return failure(raw, "open");
  }
  return connection;
}

Result<> Database::prepare_all() {
  TRY_ASSIGN(connection_, connect());
  if (sqlite3_exec(connection_.get(), kTables, nullptr, nullptr, nullptr) != SQLITE_OK) {
    return failure(connection_.get(), "set up");
  }
  TRY_ASSIGN(checkpointer_->connection, connect());
  TRY_ASSIGN(put_, prepare("INSERT INTO objects VALUES (?1, ?2, ?3, ?4, ?5) "
                           "ON CONFLICT DO UPDATE SET version = ?4, json = ?5"));
  TRY_ASSIGN(erase_, prepare("INSERT INTO removals VALUES (?1, ?2, ?3, ?4)"));
  const auto on_commit = [](void* self, sqlite3*, const char*, int pages) {
    static_cast<Database*>(self)->log_grew(pages);
    return SQLITE_OK;
  };
  sqlite3_wal_hook(connection_.get(), on_commit, this);
  return {};
}

Result<Database::Statement> Database::prepare(std::string_view sql) {
  sqlite3_stmt* raw = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.data(), static_cast<int>(sql.size()), &raw,
                         nullptr) != SQLITE_OK) {
    return failure(connection_.get(), "read");
  }
  return Statement(raw);
}

Result<uint64_t> Database::load(const Reader& reader) {
  TRY_ASSIGN(const Statement rows, prepare("SELECT version, resource, json FROM objects UNION ALL "
                                           "SELECT version, '', '' FROM last_removal"));
  sqlite3_int64 highest = 0;
  int stepped = 0;
  while ((stepped = sqlite3_step(rows.get())) == SQLITE_ROW) {
    highest = std::max(highest, sqlite3_column_int64(rows.get(), 0));
    const std::string_view resource = column_text(rows.get(), 1);
    if (resource.empty()) continue;
    if (auto read = reader(resource, column_text(rows.get(), 2)); !read) {
      return read.error().within("read " + file_.native());
    }
  }
  if (stepped != SQLITE_DONE) return failure(connection_.get(), "read");
  return static_cast<uint64_t>(highest);
}

Result<> Database::put(std::string_view resource, const Key& key, uint64_t version,
                       std::string_view json) {
  bind_row(put_.get(), resource, key, version);
  bind_text(put_.get(), 5, json);
  return run(put_.get());
}

Result<> Database::erase(std::string_view resource, const Key& key, uint64_t version) {
  bind_row(erase_.get(), resource, key, version);
  return run(erase_.get());
}

Result<> Database::run(sqlite3_stmt* statement) {
  const auto once = [statement] {
    sqlite3_step(statement);
    return sqlite3_reset(statement);
  };
  int outcome = once();
  // Once folded, the log is written from its start again, in space that it already has. That lets
  // a full disk be cleared by deleting sandboxes.
  for (bool folded = false; outcome != SQLITE_OK && lacked_space(connection_.get());
       folded = true) {
    // The fold itself needs room for the file to grow.
    if (folded && !spare_.give_up(kSpareStepBytes)) break;
    fold_log(connection_.get());
    outcome = once();
  }
  if (outcome != SQLITE_OK) return failure(connection_.get(), "write");
  return {};
}

Error Database::failure(sqlite3* connection, std::string_view attempt) const {
  if (lacked_space(connection)) {
    return from_errno(ENOSPC, fmt::format("{} {}", attempt, file_.native()));
  }
  return fail(Code::kInternal, "{} {}: {}", attempt, file_.native(), sqlite3_errmsg(connection));
}

void Database::log_grew(int pages) {
  if (pages >= kPagesToFoldNow) {
    fold_log(connection_.get());
  } else if (pages >= next_fold_ && !checkpointer_->busy.exchange(true)) {
    executor_.run_blocking([other = checkpointer_, spare = spare_] {
      fold_log(other->connection.get());
      spare.take();
      other->busy = false;
    });
  }
  // The log starts again only if no write came during the fold, so leave time between tries.
  next_fold_ = (pages / kPagesToFoldAside + 1) * kPagesToFoldAside;
}

}  // namespace sandbar

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "base/executor.h"
#include "base/file.h"
#include "base/spare_room.h"
#include "objects/object.h"

struct sqlite3;
struct sqlite3_stmt;

namespace sandbar {

// The embedded store's file: one row of JSON for each object.
//
// A write is in SQLite's log, in the kernel's hands, when it returns. So it survives the end of
// this process, and costs no disk flush. A power cut may lose the last writes, but leaves the file
// whole. The log is folded into the file on another thread.
//
// On a full disk the log is reused, and what it must grow by comes out of room that was set aside.
class Database {
 public:
  using Reader = std::function<Result<>(std::string_view resource, std::string_view json)>;

  static Result<std::unique_ptr<Database>> open(Executor& executor, const Path& file);
  ~Database();

  // Gives each row to `reader`, and returns the highest version that was ever written.
  Result<uint64_t> load(const Reader& reader);
  Result<> put(std::string_view resource, const Key& key, uint64_t version, std::string_view json);
  Result<> erase(std::string_view resource, const Key& key, uint64_t version);

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Connection = std::unique_ptr<sqlite3, Closer>;
  using Statement = std::unique_ptr<sqlite3_stmt, Closer>;
  struct Checkpointer;

  Database(Executor& executor, Path file);
  Result<Connection> connect() const;
  Result<> prepare_all();
  Result<Statement> prepare(std::string_view sql);
  Result<> run(sqlite3_stmt* statement);
  Error failure(sqlite3* connection, std::string_view attempt) const;
  void log_grew(int pages);

  Executor& executor_;
  Path file_;
  SpareRoom spare_;
  Connection connection_;
  Statement put_;
  Statement erase_;
  std::shared_ptr<Checkpointer> checkpointer_;
  int next_fold_ = 1;  // In pages of the log.
};

}  // namespace sandbar

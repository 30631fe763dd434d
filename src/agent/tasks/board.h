#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "agent/tasks/runtime.h"
#include "base/async.h"

namespace sandbar::tasks {

// The tasks of one executor, from their acceptance to their removal. They run one at a time, in
// the order in which they came. Destruction leaves them running.
class Board {
 public:
  // Takes up what an earlier executor left in `folder`. Fails if another has it still.
  static Result<std::unique_ptr<Board>> open(Executor& executor, const Path& folder,
                                             Runtime& runtime);
  Board(Executor& executor, Path folder, Fd lock, Runtime& runtime);

  // Null if there is none. Valid until the next turn of the executor.
  [[nodiscard]] const Record* find(std::string_view name) const;
  [[nodiscard]] JsonArray list() const;
  [[nodiscard]] std::string revision() const;
  Task<> changed_from(std::string revision);

  // Fails with kAlreadyExists for a name in use, and with kConflict while a task is unfinished.
  Result<> add(Spec spec);
  // Makes these the only tasks. If one is refused, nothing changes.
  Result<> set(std::vector<Spec> specs);
  Result<> remove(std::string_view name);

 private:
  using Entry = std::list<Record>::iterator;

  Result<> load();
  Result<> accept(Spec spec);
  Result<> discard(Record& task);
  [[nodiscard]] bool has_turn(const Record* task) const;
  void note_change();

  // `fresh` says that nothing of it has been started, whatever its record says.
  Task<> tend(Entry task, bool fresh);
  Task<> run(Record& task, bool fresh);
  Task<Result<>> start(Record& task);
  Task<> until_deleted(const Record& task);

  Executor& executor_;
  Path folder_;
  Fd lock_;
  Runtime& runtime_;
  std::string life_;
  uint64_t changes_ = 0;
  Signal changed_;
  std::list<Record> tasks_;
  // The owners and names of the last tasks deleted, which a deposed controller may yet send again.
  std::list<std::pair<std::string, std::string>> retired_;
  TaskGroup tenders_;
};

}  // namespace sandbar::tasks

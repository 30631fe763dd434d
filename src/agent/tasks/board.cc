#include "agent/tasks/board.h"

#include <sys/file.h>

#include <algorithm>
#include <cstdio>

#include "agent/family.h"
#include "agent/folder.h"
#include "agent/waits.h"
#include "base/log.h"
#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

void remove_folder(const Path& folder) {
  std::error_code failed;
  std::filesystem::remove_all(folder, failed);
  if (failed) log::warn("remove {}: {}", quote(folder.native()), failed.message());
}

bool is_same_task(const Spec& one, const Spec& other) {
  return one.name == other.name && one.owner == other.owner;
}

Error too_many_tasks() {
  return fail(Code::kExhausted, "an executor holds at most {} tasks: delete some",
              task_protocol::kMostTasks);
}

}  // namespace

Result<std::unique_ptr<Board>> Board::open(Executor& executor, const Path& folder,
                                           Runtime& runtime) {
  TRY(make_dirs(folder));
  TRY_ASSIGN(Fd lock, open_file(folder / ".lock", O_RDWR | O_CREAT));
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return fail(Code::kConflict, "another executor uses {}", quote(folder.native()));
  }
  auto board = std::make_unique<Board>(executor, folder, std::move(lock), runtime);
  TRY(board->load());
  return board;
}

Board::Board(Executor& executor, Path folder, Fd lock, Runtime& runtime)
    : executor_(executor),
      folder_(std::move(folder)),
      lock_(std::move(lock)),
      runtime_(runtime),
      life_(random_name(executor, 8)),
      changed_(executor) {}

Result<> Board::load() {
  TRY_ASSIGN(const Fd folder, agent::open_folder(folder_, /*follow_link=*/true));
  for (;;) {
    TRY_ASSIGN(const auto items, agent::read_folder(folder.get()));
    if (items.empty()) break;
    for (const agent::FolderItem& item : items) {
      if (!item.is_folder) continue;
      auto task = Record::load(folder_ / item.name, executor_.now());
      if (task) {
        tasks_.push_back(std::move(*task));
      } else if (item.name.starts_with(kDeletedPrefix)) {
        remove_folder(folder_ / item.name);
      } else if (!task.failed_with(Code::kNotFound)) {
        log::warn("task {} cannot be read: {}", quote(item.name), task.error().message);
      }
    }
  }
  tasks_.sort([](const Record& one, const Record& other) { return one.created < other.created; });
  for (auto task = tasks_.begin(); task != tasks_.end(); ++task) {
    tenders_.spawn(tend(task, !task->started));
  }
  return {};
}

const Record* Board::find(std::string_view name) const {
  // One that is being deleted may have a successor of its name.
  const auto last = std::find_if(tasks_.rbegin(), tasks_.rend(),
                                 [&](const Record& task) { return task.spec.name == name; });
  return last == tasks_.rend() ? nullptr : &*last;
}

JsonArray Board::list() const {
  JsonArray list;
  for (const Record& task : tasks_) {
    if (find(task.spec.name) == &task) list.push_back(task.to_wire());
  }
  return list;
}

std::string Board::revision() const { return fmt::format("{}-{}", life_, changes_); }

Task<> Board::changed_from(std::string revision) {
  while (this->revision() == revision) co_await changed_.wait();
}

void Board::note_change() {
  ++changes_;
  changed_.notify();
}

// Null stands for a task that is yet to come.
bool Board::has_turn(const Record* task) const {
  const auto first = std::ranges::find_if(
      tasks_, [](const Record& earlier) { return !earlier.ending || earlier.deleted; });
  return first == tasks_.end() || &*first == task;
}

Result<> Board::add(Spec spec) {
  TRY(runtime_.check(spec));
  if (const Record* known = find(spec.name); known != nullptr && !known->deleted) {
    return fail(Code::kAlreadyExists, "task {} already exists", quote(spec.name));
  }
  for (const Record& task : tasks_) {
    if (task.ending || task.deleted) continue;
    return fail(Code::kConflict, "task {} has not ended, and one runs at a time",
                quote(task.spec.name));
  }
  if (tasks_.size() >= task_protocol::kMostTasks) return too_many_tasks();
  return accept(std::move(spec));
}

Result<> Board::set(std::vector<Spec> specs) {
  if (specs.size() > task_protocol::kMostTasks) return too_many_tasks();
  for (const Spec& spec : specs) {
    if (auto checked = runtime_.check(spec); !checked) {
      return checked.error().within("task " + quote(spec.name));
    }
    if (std::ranges::count(specs, spec.name, &Spec::name) > 1) {
      return fail(Code::kInvalid, "task {} is listed twice", quote(spec.name));
    }
    if (std::ranges::count(retired_, std::pair(spec.owner, spec.name)) > 0) {
      return fail(Code::kForbidden, "task {} of this owner has been deleted", quote(spec.name));
    }
  }
  for (Record& task : tasks_) {
    if (std::ranges::none_of(specs, std::bind_front(is_same_task, std::cref(task.spec)))) {
      TRY(discard(task));
    }
  }
  for (Spec& spec : specs) {
    const Record* known = find(spec.name);
    if (known != nullptr && !known->deleted) continue;
    // Those on their way out count too, or they could pile up.
    if (tasks_.size() >= 2 * task_protocol::kMostTasks) return too_many_tasks();
    TRY(accept(std::move(spec)));
  }
  return {};
}

Result<> Board::remove(std::string_view name) {
  for (Record& task : tasks_) {
    if (task.spec.name == name) TRY(discard(task));
  }
  return {};
}

Result<> Board::accept(Spec spec) {
  Record task{.spec = std::move(spec),
              .id = random_name(executor_, 12),
              .mark = agent::new_mark(executor_),
              .created = executor_.now()};
  task.folder = folder_ / task.spec.name;
  task.container = runtime_.container_of(task);
  if (has_turn(nullptr)) task.started = task.created;  // Which spares it a second save.
  if (std::error_code unknown; std::filesystem::exists(task.folder / kOutputFile, unknown)) {
    return fail(Code::kInternal, "{} holds a task that may have run, and cannot be read",
                quote(task.folder.native()));
  }
  if (auto saved = task.save(); !saved) return saved.error().within("keep the task");
  log::debug("task {} accepted", quote(task.spec.name));
  tenders_.spawn(tend(tasks_.insert(tasks_.end(), std::move(task)), true));
  note_change();
  return {};
}

// The new name both frees the old one and tells a later executor what to do.
Result<> Board::discard(Record& task) {
  if (task.deleted) return {};
  Path away = folder_ / fmt::format("{}{}", kDeletedPrefix, task.id);
  if (::rename(task.folder.c_str(), away.c_str()) != 0 && errno != ENOENT) {
    return os_fail("delete task {}", quote(task.spec.name));
  }
  task.folder = std::move(away);
  task.deleted = executor_.now();
  if (!task.spec.owner.empty()) retired_.emplace_back(task.spec.owner, task.spec.name);
  if (retired_.size() > task_protocol::kMostTasks) retired_.pop_front();
  note_change();
  return {};
}

Task<> Board::tend(Entry task, bool fresh) {
  if (!task->ending && !task->deleted) {
    co_await agent::either(executor_, until_deleted(*task), run(*task, fresh));
  }
  co_await until_deleted(*task);
  co_await next_turn(executor_);  // This may have begun in a loop over the tasks.
  while (task->started) {
    const Result<> removed = co_await runtime_.remove(*task);
    if (removed) break;
    log::warn("task {}: {}", quote(task->spec.name), removed.error().message);
    co_await sleep_for(executor_, 1s);
  }
  remove_folder(task->folder);
  tasks_.erase(task);
  note_change();
}

Task<> Board::until_deleted(const Record& task) {
  while (!task.deleted) co_await changed_.wait();
}

Task<Result<>> Board::start(Record& task) {
  if (!task.started) {
    task.started = executor_.now();
    CO_TRY(task.save());
  }
  CO_TRY(co_await runtime_.start(task));
  task.running = true;
  note_change();
  co_return Result<>();
}

Task<> Board::run(Record& task, bool fresh) {
  Result<> begun;
  if (fresh) {
    while (!has_turn(&task)) co_await changed_.wait();
    if (task.deleted) co_return;
    begun = co_await start(task);
  }
  Ending ending;
  if (begun) {
    ending = co_await runtime_.follow(task);
  } else {
    ending = Ending::not_started(begun.error(), executor_.now());
  }
  if (!read_ending(task.folder)) {
    const auto file = open_file(task.folder / kEndingFile, O_WRONLY | O_DSYNC);
    const Result<> kept = file ? write_ending(file->get(), ending) : Result<>(file.error());
    if (!kept) log::warn("task {}: {}", quote(task.spec.name), kept.error().message);
  }
  log::debug("task {} ended with {} ({})", quote(task.spec.name), ending.exit_code, ending.reason);
  task.ending = std::move(ending);
  note_change();
}

}  // namespace sandbar::tasks

#pragma once

#include <string>

#include "controllers/context.h"
#include "objects/opensandbox.h"

// Calls to a pod's task executor, whose answers are not trusted. They fail with kRefused if nothing
// listens, with kInvalid if it refuses the tasks for good, and otherwise with kUnavailable.
namespace sandbar::opensandbox {

// An executor gives a task 10 s between SIGTERM and SIGKILL.
inline constexpr Duration kStopTime = 30s;

struct TaskList {
  JsonArray tasks;
  std::string revision;  // Empty from upstream's executor, which cannot wait for a change.
};

// With `after`, a revision, the answer waits for the next change.
Task<Result<TaskList>> get_tasks(Context context, ObjectPtr pod, std::string_view after);
Task<Result<TaskList>> set_tasks(Context context, ObjectPtr pod, JsonArray tasks);

// Stops and removes every task that `owner` left. Succeeds once none is listed, or nothing listens.
Task<Result<>> remove_tasks_of(Context context, ObjectPtr pod, std::string owner);

// Absent if the list has no such task. Upstream's executor keeps no owners.
JsonView find_task(const TaskList& list, std::string_view name, std::string_view owner);
// `record`, brought up to what the executor says of its task.
TaskRecord as_reported(TaskRecord record, JsonView task);

}  // namespace sandbar::opensandbox

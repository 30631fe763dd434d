#pragma once

#include <string>

#include "agent/tasks/record.h"
#include "base/task.h"

namespace sandbar::tasks {

// One way of running tasks. All that it knows of a task is in the task's record and folder, so a
// later executor can follow or remove what an earlier one started.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Fails with kInvalid for a task that it could never run.
  [[nodiscard]] virtual Result<> check(const Spec& spec) const = 0;
  // The name of the container that the task runs in, if that is known.
  [[nodiscard]] virtual std::string container_of(const Record& task) const = 0;

  virtual Task<Result<>> start(const Record& task) = 0;
  // It sees to the timeout, and to the files of output.
  virtual Task<Ending> follow(const Record& task) = 0;
  // Stops what still runs, and ends once nothing is left but the folder. It may be repeated.
  virtual Task<Result<>> remove(const Record& task) = 0;
};

}  // namespace sandbar::tasks

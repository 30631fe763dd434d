#pragma once

#include <string>

#include "controllers/opensandbox/books.h"
#include "controllers/opensandbox/executor_client.h"

namespace sandbar::opensandbox {

// Sees one placed task through on its pod's executor, and wakes its batch with each piece of news.
// Destruction drops the work and leaves the task as it is.
class Errand {
 public:
  Errand(const Context& context, Books& books, const Object& batch, size_t index, ObjectPtr pod,
         TaskRecord record);

  // Sends the task unless the executor has it, or may have had it, and follows it to its end.
  // `just_placed` is for the process that has this moment stored its placement.
  void follow(bool just_placed);
  // Ends the task and removes it from the executor. If that cannot be done, deletes the pod.
  void clear();

  [[nodiscard]] const TaskRecord& record() const { return record_; }
  [[nodiscard]] bool cleared() const { return cleared_; }

 private:
  Task<> run_follow(bool just_placed);
  Task<> run_clear();
  Task<Result<TaskList>> send();
  // Whether the task is sure never to have run. Caches are too stale to tell.
  Task<Result<bool>> never_ran();
  Task<Result<>> delete_pod(std::string why);
  void note(TaskRecord record);
  void note_failure(std::string reason, std::string message);
  [[nodiscard]] ObjectPtr pod();
  [[nodiscard]] JsonView own_task(const TaskList& list) const;

  Context context_;
  Books& books_;
  Key batch_;
  std::string batch_uid_;
  std::string name_;
  size_t index_;
  ObjectPtr pod_;
  TaskRecord record_;
  bool accepted_ = false;  // The executor has listed it.
  bool clearing_ = false;
  bool cleared_ = false;
  TaskGroup work_;
};

}  // namespace sandbar::opensandbox

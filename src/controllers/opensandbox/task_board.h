#pragma once

#include <map>
#include <set>
#include <vector>

#include "controllers/opensandbox/errand.h"

namespace sandbar::opensandbox {

// A batch's pods, by index. Null where it has none.
using PodsByIndex = std::vector<ObjectPtr>;

// One look at a batch's tasks.
struct TaskRound {
  std::vector<TaskRecord> records;
  std::set<size_t> busy;      // Indexes whose pods must stay until their tasks are cleared away.
  std::set<size_t> finished;  // Indexes that are to give up their pods for good.
  std::set<size_t> placed;    // The tasks that this round gave a pod.
};

// Schedules batches' tasks. A task is placed on one pod for good, by a write to its batch's status,
// and only then sent. So no crash and no second leader can make it run again elsewhere.
class TaskBoard {
 public:
  TaskBoard(const Context& context, Books& books) : context_(context), books_(books) {}

  // Takes in the executors' news, and starts to clear away the tasks whose pods are to leave.
  // `reused` says whether those pods may serve another batch.
  Task<TaskRound> review(BatchViewPtr view, const PodsByIndex& members, bool reused);
  static void place(TaskRound& round, const PodsByIndex& members, size_t wanted);
  // Call it once the round's records are stored in `batch`.
  void dispatch(const ObjectPtr& batch, const TaskRound& round, const PodsByIndex& members);
  void forget(const Key& batch) { errands_.erase(batch); }

 private:
  struct Errands {
    std::string batch_uid;
    std::map<size_t, Errand> by_task;
  };

  std::map<size_t, Errand>& errands_of(const Object& batch);
  // From its errand, or from the fate of its pod.
  void take_news(const BatchView& view, const PodsByIndex& members, size_t task,
                 TaskRecord& record);
  Task<Result<>> survey(ObjectPtr batch, ObjectPtr pod, size_t index, TaskRound& round);

  Context context_;
  Books& books_;
  std::map<Key, Errands> errands_;
};

}  // namespace sandbar::opensandbox

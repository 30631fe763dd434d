#include "controllers/opensandbox/task_board.h"

#include <algorithm>
#include <array>

#include "controllers/waves.h"

namespace sandbar::opensandbox {
namespace {

using TaskState = TaskRecord::State;

constexpr size_t kSurveyedAtOnce = 64;

// The index at which the task's pod still stands. A pod that was recycled may be back at another.
std::optional<size_t> host_of(const TaskRecord& record, size_t task, const PodsByIndex& members) {
  const size_t index = record.pod_index.value_or(task);
  const bool stands =
      index < members.size() && members[index] && members[index]->uid() == record.pod_uid;
  return stands ? std::optional(index) : std::nullopt;
}

// Upstream's controller counts tasks, and records nothing of them.
bool is_inherited(const Object& batch) {
  const JsonView status = batch.status();
  return !status["tasks"].present() &&
         std::ranges::any_of(
             std::array{"taskPending", "taskRunning", "taskSucceed", "taskFailed", "taskUnknown"},
             [status](const char* count) { return status[count].integer() > 0; });
}

bool has_given_up(const Allocation& allocation, size_t index) {
  return index < allocation.pods.size() && allocation.pods[index] != kVacant &&
         !allocation.keeps(allocation.pods[index]);
}

TaskRecord placed_on(const Object& pod, size_t index, size_t task) {
  TaskRecord record{.pod_uid = std::string(pod.uid()), .restarts = PodFacts(pod).executor_restarts};
  if (index != task) record.pod_index = index;
  return record;
}

}  // namespace

std::map<size_t, Errand>& TaskBoard::errands_of(const Object& batch) {
  Errands& errands = errands_[batch.key()];
  if (std::exchange(errands.batch_uid, batch.uid()) != batch.uid()) errands.by_task.clear();
  return errands.by_task;
}

// Upstream puts tasks on pods in the order in which those get addresses, so each must be asked.
Task<Result<>> TaskBoard::survey(ObjectPtr batch, ObjectPtr pod, size_t index, TaskRound& round) {
  const Result<TaskList> list = co_await get_tasks(context_, pod, "");
  if (!list) {
    if (index < round.records.size() && round.records[index].pod_uid.empty()) {
      round.records[index] = placed_on(*pod, index, index);
      round.records[index].state = TaskState::kUnknown;
    }
    co_return Result<>();
  }
  for (const JsonView task : list->tasks) {
    const std::string_view name = task["name"].text();
    const auto own = parse_number<size_t>(name.substr(name.rfind('-') + 1));
    if (!own || *own >= round.records.size() || name != indexed_name(*batch, *own)) continue;
    round.records[*own] = as_reported(placed_on(*pod, index, *own), task);
    break;
  }
  co_return Result<>();
}

Task<TaskRound> TaskBoard::review(BatchViewPtr view, const PodsByIndex& members, bool reused) {
  const ObjectPtr batch = view->object;
  const bool inherited = is_inherited(*batch);
  size_t count = batch->status()["tasks"].items().size();
  if (has_tasks(*batch) && (view->spec_check || inherited)) {
    count = std::max<size_t>(
        count, std::clamp<int64_t>(batch->spec()["replicas"].integer(), 0, kMostPods));
  }
  TaskRound round;
  for (size_t task = 0; task < count; ++task) round.records.push_back(task_record_of(*batch, task));
  if (inherited) {
    std::vector<Task<Result<>>> surveys;
    for (size_t index = 0; index < members.size(); ++index) {
      if (!members[index] || PodFacts(*members[index]).ip.empty()) continue;
      surveys.push_back(survey(batch, members[index], index, round));
    }
    std::ignore = co_await run_in_waves(context_.executor, std::move(surveys), kSurveyedAtOnce);
  }

  std::set<size_t> in_use;
  for (size_t task = 0; task < count; ++task) {
    const bool stored_end = round.records[task].ended() && !inherited;
    const bool releases = stored_end && releases_when_done(*batch);
    take_news(*view, members, task, round.records[task]);
    const auto host = host_of(round.records[task], task, members);
    const bool leaves = !host || releases || std::max(task, *host) >= view->wanted();
    const bool clears = host && leaves && !PodFacts(*members[*host]).finished &&
                        (reused || !round.records[task].ended());
    bool cleared = true;
    if (clears) {
      Errand& errand = errands_of(*batch)
                           .try_emplace(task, context_, books_, *batch, task, members[*host],
                                        round.records[task])
                           .first->second;
      errand.clear();
      cleared = errand.cleared();
    } else if (stored_end) {
      errands_of(*batch).erase(task);
    }
    // A pod goes only once its task's result is stored.
    if (host && leaves && !(cleared && stored_end)) round.busy.insert(*host);
    if (host && (!leaves || round.busy.contains(*host))) in_use.insert(*host);
    if (releases) round.finished.insert({task, host.value_or(task)});
  }
  std::erase_if(round.finished, [&in_use](size_t index) { return in_use.contains(index); });
  co_return round;
}

void TaskBoard::take_news(const BatchView& view, const PodsByIndex& members, size_t task,
                          TaskRecord& record) {
  if (record.ended()) return;
  const auto& errands = errands_of(*view.object);
  if (const auto errand = errands.find(task); errand != errands.end()) {
    const TaskRecord& news = errand->second.record();
    if (news.state != TaskState::kPending || record.state == TaskState::kPending) record = news;
  }
  const bool given_up = has_given_up(view.allocation, record.pod_index.value_or(task));
  if (record.pod_uid.empty()) {
    if (given_up) record = {.state = TaskState::kUnknown, .reason = "Released"};
    return;
  }
  const auto host = host_of(record, task, members);
  if (record.ended() || (host && !PodFacts(*members[*host]).finished)) return;
  record = given_up || task >= view.wanted()
               ? failed(record, "Stopped", "its batch gave up its pod")
               : failed(record, "PodLost", "its pod ended first");
}

void TaskBoard::place(TaskRound& round, const PodsByIndex& members, size_t wanted) {
  const size_t count = std::min({round.records.size(), members.size(), wanted});
  std::vector<bool> taken(members.size());
  for (size_t task = 0; task < round.records.size(); ++task) {
    if (const auto host = host_of(round.records[task], task, members)) taken[*host] = true;
  }
  const auto is_free = [&](size_t index) {
    return members[index] && !taken[index] && PodFacts(*members[index]).takes_tasks;
  };
  size_t spare = 0;
  for (size_t task = 0; task < count; ++task) {
    TaskRecord& record = round.records[task];
    if (record.state != TaskState::kPending || !record.pod_uid.empty()) continue;
    size_t host = task;
    // Its own pod has an inherited task, whose own pod is therefore free.
    if (taken[task]) {
      while (spare < count && (!round.records[spare].pod_index || !is_free(spare))) ++spare;
      host = spare;
    }
    if (host == count || !is_free(host)) continue;
    record = placed_on(*members[host], host, task);
    taken[host] = true;
    round.placed.insert(task);
  }
}

void TaskBoard::dispatch(const ObjectPtr& batch, const TaskRound& round,
                         const PodsByIndex& members) {
  for (size_t task = 0; task < round.records.size(); ++task) {
    const TaskRecord& record = round.records[task];
    const auto host = host_of(record, task, members);
    if (record.ended() || !host) continue;
    const auto [errand, is_new] = errands_of(*batch).try_emplace(task, context_, books_, *batch,
                                                                 task, members[*host], record);
    if (is_new) errand->second.follow(round.placed.contains(task));
  }
}

}  // namespace sandbar::opensandbox

#include "controllers/opensandbox/executor_client.h"

#include "base/task_protocol.h"
#include "controllers/opensandbox/member_pod.h"
#include "net/http_client.h"

namespace sandbar::opensandbox {
namespace {

constexpr Duration kExecutorCallTime = 5s;
constexpr Duration kLongPollTime = 25s;
constexpr size_t kMostTaskListBytes = 2 * task_protocol::kMostBodyBytes;
constexpr size_t kMostRevisionBytes = 128;
// Of each text in a task's record, which is held in memory for thousands of tasks.
constexpr size_t kMostReportedBytes = 256;
constexpr Duration kRemovalPause = 250ms;

Task<Result<net::Response>> exchange_with(Context context, ObjectPtr pod, net::RequestHead request,
                                          std::string body) {
  request.headers.add("Content-Type", "application/json");
  request.headers.add(task_protocol::kKeyHeader, task_key_of(*pod, context.vault));
  CO_TRY_ASSIGN(const net::StreamPtr stream,
                co_await context.pods.dial(address_of(*pod, context.vault), task_protocol::kPort));
  auto reply = co_await net::round_trip(*stream, std::move(request), body, kMostTaskListBytes);
  if (!reply) co_return fail(Code::kUnavailable, "{}", reply.error().message);
  co_return reply;
}

Task<Result<TaskList>> call_executor(Context context, ObjectPtr pod, net::RequestHead request,
                                     std::string body, Duration limit) {
  const bool sets = !body.empty();
  const auto reply =
      co_await with_timeout(context.executor, limit, "ask for its tasks",
                            exchange_with(context, pod, std::move(request), std::move(body)));
  if (reply.failed_with(Code::kRefused)) {
    co_return fail(Code::kRefused, "no task executor listens on port {}", task_protocol::kPort);
  }
  if (!reply) co_return fail(Code::kUnavailable, "task executor: {}", reply.error().message);
  auto answer = parse_json(reply->body);
  if (sets && reply->status == 410) co_return fail(Code::kConflict, "it was deleted there");
  if (reply->status != 200) {
    const bool for_good = sets && (reply->status == 400 || reply->status == 413);
    const std::string_view why = answer ? JsonView(*answer)["message"].text() : reply->body;
    co_return fail(for_good ? Code::kInvalid : Code::kUnavailable,
                   "the task executor answered {}: {}", reply->status, why.substr(0, 256));
  }
  // Go writes an empty list as null.
  if (!answer || !(answer->is_array() || answer->is_null())) {
    co_return fail(Code::kUnavailable, "the task executor's answer is not a list");
  }
  TaskList list{
      .revision = std::string(
          reply->headers.get(task_protocol::kRevisionHeader).substr(0, kMostRevisionBytes))};
  if (answer->is_array()) list.tasks = std::move(answer->get_array());
  co_return list;
}

}  // namespace

Task<Result<TaskList>> get_tasks(Context context, ObjectPtr pod, std::string_view after) {
  net::RequestHead request{.method = "GET", .target = "/getTasks"};
  Duration limit = kExecutorCallTime;
  if (!after.empty()) {
    request.target +=
        fmt::format("?after={}&wait={}", net::percent_encode(after), kLongPollTime / 1s);
    limit += kLongPollTime;
  }
  return call_executor(context, std::move(pod), std::move(request), "", limit);
}

Task<Result<TaskList>> set_tasks(Context context, ObjectPtr pod, JsonArray tasks) {
  return call_executor(context, std::move(pod), {.method = "POST", .target = "/setTasks"},
                       to_json(std::move(tasks)), kExecutorCallTime);
}

Task<Result<>> remove_tasks_of(Context context, ObjectPtr pod, std::string owner) {
  const auto is_left = [&owner](JsonView task) { return task["owner"].text() == owner; };
  const Time deadline = context.executor.now() + kStopTime;
  for (;;) {
    Result<TaskList> list = co_await get_tasks(context, pod, "");
    if (list.failed_with(Code::kRefused)) co_return Result<>();
    if (list && std::ranges::any_of(list->tasks, is_left)) {
      JsonArray others;
      for (const JsonView task : list->tasks) {
        if (!is_left(task) && !task["deletionTimestamp"].present()) others.push_back(task.json());
      }
      list = co_await set_tasks(context, pod, std::move(others));
    }
    if (list && std::ranges::none_of(list->tasks, is_left)) co_return Result<>();
    if (context.executor.now() >= deadline) {
      co_return list ? fail(Code::kTimeout, "its last task does not stop") : list.error();
    }
    co_await sleep_for(context.executor, kRemovalPause);
  }
}

JsonView find_task(const TaskList& list, std::string_view name, std::string_view owner) {
  for (const JsonView task : list.tasks) {
    const std::string_view own = task["owner"].text();
    if (task["name"].text() == name && (own.empty() || own == owner)) return task;
  }
  return {};
}

TaskRecord as_reported(TaskRecord record, JsonView task) {
  using State = TaskRecord::State;
  const JsonView status = task["processStatus"];
  const JsonView ended = status["terminated"];
  const JsonView told = ended.present() ? ended : status["waiting"];
  record.container = task["container"].text(record.container).substr(0, kMostReportedBytes);
  record.reason = told["reason"].text().substr(0, kMostReportedBytes);
  record.message = told["message"].text().substr(0, kMostReportedBytes);
  if (ended["exitCode"].json().is_int64()) {
    record.exit_code = ended["exitCode"].integer();
    record.state = record.exit_code == 0 ? State::kSucceed : State::kFailed;
  } else if (status["running"].present()) {
    record.state = State::kRunning;
  } else if (record.state != State::kPending) {
    record.state = State::kUnknown;
  }
  return record;
}

}  // namespace sandbar::opensandbox

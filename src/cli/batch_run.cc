#include "cli/batch_run.h"

#include <algorithm>
#include <set>

namespace sandbar::cli {
namespace {

constexpr size_t kBatchesAtOnce = 10;
constexpr size_t kMostRowsInABatch = 250;
// Well within what Kubernetes takes for one object.
constexpr size_t kMostBatchBytes = size_t{512} << 10U;

std::string batch_target(const BatchJournal& journal, std::string_view path,
                         std::string_view query) {
  const std::string ns =
      journal.ns().empty() ? "" : "&namespace=" + net::percent_encode(journal.ns());
  return fmt::format("/sandbar/v1/batches{}?{}{}", path, query, ns);
}

bool may_pass(const Error& error) {
  return error.code == Code::kRefused || error.code == Code::kUnavailable ||
         error.code == Code::kTimeout || error.code == Code::kExhausted;
}

bool has_ended(JsonView task) {
  return task["state"].text() == "Succeed" || task["state"].text() == "Failed";
}

}  // namespace

BatchRun::BatchRun(Executor& executor, ApiClient& client, BatchJournal& journal,
                   BatchReport& report, const std::vector<BatchRow>& rows, Options options)
    : executor_(executor),
      client_(client),
      journal_(journal),
      report_(report),
      rows_(rows),
      options_(std::move(options)),
      has_answered_(!journal.batches().empty()) {}

std::string BatchRun::target(std::string_view path, std::string_view query) const {
  return batch_target(journal_, path, query);
}

Task<bool> BatchRun::try_again(Error error, Time since) {
  if (!has_answered_ || !may_pass(error) || executor_.now() - since >= options_.patience) {
    co_return false;
  }
  report_.note("trying again: " + error.message);
  co_await sleep_for(executor_, 500ms);
  co_return true;
}

Task<Result<Json>> BatchRun::call(std::string method, std::string target, std::string body) {
  for (const Time since = executor_.now();;) {
    Result<Json> reply = co_await client_.call(method, target, body);
    has_answered_ = has_answered_ || reply.has_value();
    if (reply) co_return reply;
    const bool again = co_await try_again(reply.error(), since);
    if (!again) co_return reply;
  }
}

Task<Result<>> BatchRun::run() {
  CO_TRY(co_await take_up());
  const size_t parallel = options_.parallel;
  const bool all_at_once = waiting_.size() <= parallel && resumed_.empty();
  const size_t sharers = std::max((parallel + kMostRowsInABatch - 1) / kMostRowsInABatch,
                                  all_at_once ? 1 : std::min(parallel, kBatchesAtOnce));
  // A batch that nobody followed could keep the pods that another waits for.
  const size_t workers = workers_ = std::max(sharers, resumed_.size());
  Slot<Result<>> outcome(executor_);
  TaskGroup group;
  for (size_t i = 0; i < workers; ++i) {
    group.spawn(work(i < sharers ? (parallel + i) / sharers : 0, outcome));
  }
  co_return co_await outcome.take();
}

Task<Result<>> BatchRun::take_up() {
  std::set<size_t> under_way;
  const BatchJournal::Batches recorded = journal_.batches();
  for (const auto& entry : recorded) {
    Batch batch{.name = entry.first, .rows = entry.second};
    auto view = co_await call("GET", target("/" + batch.name));
    if (!view && !view.failed_with(Code::kNotFound)) co_return view.error();
    if (!view || JsonView(*view)["deleting"].flag()) {
      CO_TRY(journal_.forget_batch(batch.name));
      continue;
    }
    batch.view = std::move(*view);
    batch.rows.resize(std::min(batch.rows.size(), JsonView(batch.view)["members"].items().size()));
    if (std::ranges::any_of(batch.rows, [this](size_t row) { return row >= rows_.size(); })) {
      co_return fail(Code::kInvalid, "{}/run.json has been changed", journal_.folder().native());
    }
    under_way.insert(batch.rows.begin(), batch.rows.end());
    resumed_.push_back(std::move(batch));
  }
  for (size_t row = 0; row < rows_.size(); ++row) {
    if (!journal_.results().contains(row) && !under_way.contains(row)) waiting_.push_back(row);
  }
  co_return Result<>();
}

Task<> BatchRun::work(size_t size, Slot<Result<>>& outcome) {
  const Result<> done = co_await work_through(size);
  if (!done || --workers_ == 0) outcome.set(done);
}

Task<Result<>> BatchRun::work_through(size_t size) {
  while (!resumed_.empty() || (size > 0 && !waiting_.empty())) {
    Batch batch;
    if (resumed_.empty()) {
      CO_TRY_ASSIGN(batch, co_await begin_batch(size));
    } else {
      batch = std::move(resumed_.front());
      resumed_.pop_front();
    }
    CO_TRY(co_await follow(batch));
    CO_TRY(journal_.sync());
    const auto deleted = co_await call("DELETE", target("/" + batch.name));
    if (!deleted && !deleted.failed_with(Code::kNotFound)) co_return deleted.error();
    CO_TRY(journal_.forget_batch(batch.name));
  }
  co_return Result<>();
}

Task<Result<BatchRun::Batch>> BatchRun::begin_batch(size_t size) {
  Batch batch{.name = "run-" + random_name(executor_, 10)};
  Json request = options_.source;
  place(request, {"name"}) = batch.name;
  place(request, {"partial"}) = true;
  int64_t longest = 0;
  for (size_t bytes = 0; !waiting_.empty() && batch.rows.size() < size && bytes < kMostBatchBytes;
       waiting_.pop_front()) {
    Json task = rows_[waiting_.front()].task;
    place(task, {"env", "SANDBAR_TASK_INDEX"}) = std::to_string(waiting_.front());
    place(task, {"env", "SANDBAR_TASK_COUNT"}) = std::to_string(rows_.size());
    bytes += to_json(task).size();
    longest = std::max(longest, JsonView(task)["timeoutSeconds"].integer());
    place_array(request, {"tasks"}).push_back(std::move(task));
    batch.rows.push_back(waiting_.front());
  }
  place(request, {"expireSeconds"}) = options_.lifetime / 1s + longest;
  CO_TRY(journal_.set_batch(batch.name, batch.rows));
  auto view = co_await call("POST", target(""), to_json(request));
  // The answer to an earlier try was lost.
  if (view.failed_with(Code::kAlreadyExists) || view.failed_with(Code::kConflict)) {
    view = co_await call("GET", target("/" + batch.name));
  }
  if (!view) {
    // After any other failure the batch may exist.
    const Code code = view.error().code;
    if (code == Code::kInvalid || code == Code::kNotFound || code == Code::kUnauthenticated ||
        code == Code::kForbidden || (!has_answered_ && code == Code::kRefused)) {
      CO_TRY(journal_.forget_batch(batch.name));
    }
    co_return view.error();
  }
  batch.view = std::move(*view);
  const size_t taken = JsonView(batch.view)["members"].items().size();
  if (taken < batch.rows.size()) {  // The pool holds no more.
    waiting_.insert(waiting_.begin(), batch.rows.begin() + static_cast<ptrdiff_t>(taken),
                    batch.rows.end());
    batch.rows.resize(taken);
    CO_TRY(journal_.set_batch(batch.name, batch.rows));
  }
  co_return batch;
}

Task<Result<>> BatchRun::follow(Batch& batch) {
  for (;;) {
    CO_TRY_ASSIGN(const bool complete, co_await collect(batch));
    if (complete) co_return Result<>();
    // A pod's trouble need not change the batch, so the wait is short.
    const std::string query = "wait=2&after=" + JsonView(batch.view)["revision"].string();
    auto view = co_await call("GET", target("/" + batch.name, query));
    if (view.failed_with(Code::kNotFound) || (view && JsonView(*view)["deleting"].flag())) {
      co_return fail(Code::kNotFound, "batch {} was deleted, or has expired", batch.name);
    }
    CO_TRY_ASSIGN(batch.view, std::move(view));
  }
}

Task<Result<bool>> BatchRun::collect(Batch& batch) {
  bool complete = true;
  int64_t running = 0;
  for (size_t position = 0; position < batch.rows.size(); ++position) {
    if (journal_.results().contains(batch.rows[position])) continue;
    const JsonView task = JsonView(batch.view)["members"].at(position)["task"];
    std::optional<Json> ending = has_ended(task) ? task.json() : give_up_on(batch, position);
    if (ending) {
      CO_TRY(co_await keep_result(batch, position, std::move(*ending)));
    } else {
      complete = false;
      running += task["state"].text() == "Running" ? 1 : 0;
    }
  }
  report_.count_running(running - std::exchange(batch.running, running));
  co_return complete;
}

std::optional<Json> BatchRun::give_up_on(Batch& batch, size_t position) {
  const JsonView member = JsonView(batch.view)["members"].at(position);
  const std::string_view state = member["task"]["state"].text();
  std::string trouble = member["trouble"].string();
  if (!member["pod"].present()) trouble = JsonView(batch.view)["blocked"].text();
  if (!member.present()) trouble = "its batch was scaled down";
  if (trouble.empty() && state == "Pending" && member["task"]["reason"].text() == "Unreachable") {
    trouble = member["task"]["message"].text();
  }
  // That is usual for a moment, while a sandbox starts.
  const bool silent = trouble.empty() && state == "Unknown";
  if (silent) trouble = "its executor does not answer";
  if (trouble.empty() || state == "Running") {
    batch.troubled.erase(position);
    return std::nullopt;
  }
  if (!silent) report_.note("waiting: " + trouble);
  const Time since = batch.troubled.try_emplace(position, executor_.now()).first->second;
  if (executor_.now() - since < options_.patience) return std::nullopt;
  return JsonObject{{"reason", "GivenUp"}, {"message", trouble}};
}

Task<Result<>> BatchRun::keep_result(const Batch& batch, size_t position, Json ending) {
  const size_t row = batch.rows[position];
  const JsonView task(ending);
  Json result = JsonObject{{"index", static_cast<int64_t>(row)}};
  for (const auto& [name, value] : JsonView(rows_[row].labels).fields())
    place(result, {name}) = value;
  place(result, {"exitCode"}) = task["exitCode"].json();
  for (const char* field : {"reason", "message", "container"}) {
    if (task[field].present()) place(result, {field}) = task[field].json();
  }
  for (const char* stream : {"stdout", "stderr"}) {
    CO_TRY(write_file(journal_.output_path(row, stream), "", 0666));
    if (!task["exitCode"].present() || JsonView(result)["outputError"].present()) continue;
    const Result<> fetched = co_await fetch_output(batch, position, stream);
    if (fetched) continue;
    // Only what the server says of the sandbox is final. A later run can mend the rest.
    if (!fetched.failed_with(Code::kNotFound)) co_return fetched.error();
    place(result, {"outputError"}) = fetched.error().message;
  }
  CO_TRY(journal_.add_result(row, result));
  report_.show_result(result);
  co_return Result<>();
}

Task<Result<>> BatchRun::fetch_output(const Batch& batch, size_t position, std::string stream) {
  const std::string from =
      target(fmt::format("/{}/tasks/{}/logs", batch.name, position), "stream=" + stream);
  for (const Time since = executor_.now();;) {
    const Result<> fetched =
        co_await client_.download(from, journal_.output_path(batch.rows[position], stream));
    if (fetched) co_return fetched;
    const bool again = co_await try_again(fetched.error(), since);
    if (again) continue;
    if (!may_pass(fetched.error())) co_return fetched;
    // If the server is well, it is the sandbox that is out of reach, and that must not stop the
    // run.
    CO_TRY(co_await client_.call("GET", target("/" + batch.name)));
    co_return Error{Code::kNotFound, fetched.error().message};
  }
}

Task<Result<>> cancel_batches(ApiClient& client, BatchJournal& journal) {
  while (!journal.batches().empty()) {
    const std::string name = journal.batches().begin()->first;
    const auto deleted = co_await client.call("DELETE", batch_target(journal, "/" + name, ""));
    if (!deleted && !deleted.failed_with(Code::kNotFound)) co_return deleted.error();
    CO_TRY(journal.forget_batch(name));
  }
  co_return Result<>();
}

}  // namespace sandbar::cli

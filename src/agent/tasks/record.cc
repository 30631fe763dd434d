#include "agent/tasks/record.h"

#include <unistd.h>

#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

constexpr const char* kRecordFile = "task.json";
constexpr size_t kEndingBytes = 4096;
constexpr size_t kEndingMessageBytes = 600;  // JSON may take six bytes for each.
constexpr int kKilledCode = 137;

Result<Json> read_json(const Path& path, size_t limit) {
  TRY_ASSIGN(const std::string text, read_file(path, limit));
  return parse_json(text);
}

std::optional<Time> time_in(JsonView text) {
  const auto time = parse_time(text.text());
  return time ? std::optional(*time) : std::nullopt;
}

Json ending_json(const Ending& ending) {
  Json json = JsonObject{{"exitCode", ending.exit_code},
                         {"reason", ending.reason},
                         {"finishedAt", format_time(ending.finished, 3)}};
  if (!ending.message.empty()) {
    place(json, {"message"}) = ending.message.substr(0, kEndingMessageBytes);
  }
  return json;
}

}  // namespace

Ending Ending::exited(int code, Time now) {
  return {code, code == 0 ? "Succeeded" : "Failed", "", now};
}

Ending Ending::timed_out(Duration limit, Time now) {
  return {kKilledCode, "TaskTimeout", fmt::format("it ran for more than {} s", limit / 1s), now};
}

Ending Ending::not_started(const Error& error, Time now) {
  // As a shell would say it.
  const int code = error.os_error == ENOENT ? 127 : 126;
  return {code, "StartError", error.message, now};
}

Ending Ending::crashed(std::string message, Time now) {
  return {kKilledCode, "ProcessCrashed", std::move(message), now};
}

Result<Record> Record::load(const Path& folder, Time now) {
  TRY_ASSIGN(const Json json, read_json(folder / kRecordFile, 8 * task_protocol::kMostBodyBytes));
  const JsonView saved(json);
  Record record{.id = saved["id"].string(),
                .folder = folder,
                .mark = parse_number<rlim_t>(saved["mark"].text()),
                .created = time_in(saved["createdAt"]).value_or(now),
                .started = time_in(saved["startedAt"]),
                .container = saved["container"].string(),
                .ending = read_ending(folder)};
  TRY_ASSIGN(record.spec, Spec::parse(saved["task"]));
  record.running = record.started.has_value();
  if (folder.filename().native().starts_with(kDeletedPrefix)) record.deleted = now;
  return record;
}

Result<> Record::save() const {
  if (::access((folder / kRecordFile).c_str(), F_OK) != 0) {
    TRY(make_dirs(folder));
    TRY(write_file(folder / kEndingFile, std::string(kEndingBytes, ' ')));
  }
  Json json = JsonObject{{"task", spec.json},
                         {"id", id},
                         {"container", container},
                         {"createdAt", format_time(created, 6)}};
  if (mark) place(json, {"mark"}) = std::to_string(*mark);
  if (started) place(json, {"startedAt"}) = format_time(*started, 6);
  return replace_file(folder / kRecordFile, to_json(json));
}

Json Record::to_wire() const {
  Json task = spec.json;
  if (!container.empty()) place(task, {"container"}) = container;
  if (deleted) place(task, {"deletionTimestamp"}) = format_time(*deleted);
  const std::string since = format_time(started.value_or(created), 3);
  if (ending) {
    place(task, {"processStatus", "terminated"}) = ending_json(*ending);
    place(task, {"processStatus", "terminated", "startedAt"}) = since;
  } else if (running) {
    place(task, {"processStatus", "running", "startedAt"}) = since;
  } else {
    place(task, {"processStatus", "waiting", "reason"}) = started ? "Starting" : "Queued";
  }
  return task;
}

Result<> write_ending(int file, const Ending& ending) {
  std::string text = to_json(ending_json(ending));
  text.resize(kEndingBytes, ' ');
  if (::pwrite(file, text.data(), text.size(), 0) < 0) return os_fail("keep a task's exit code");
  return {};
}

std::optional<Ending> read_ending(const Path& folder) {
  const auto json = read_json(folder / kEndingFile, kEndingBytes);
  if (!json) return std::nullopt;
  const JsonView ending(*json);
  const auto finished = time_in(ending["finishedAt"]);
  if (!finished) return std::nullopt;
  return Ending{static_cast<int>(ending["exitCode"].integer()), ending["reason"].string(),
                ending["message"].string(), *finished};
}

}  // namespace sandbar::tasks

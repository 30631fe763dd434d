#include "agent/tasks/spec.h"

#include <algorithm>

#include "agent/settings.h"
#include "base/task_protocol.h"

namespace sandbar::tasks {
namespace {

Result<> check_text(JsonView value, std::string_view where) {
  if (!value.json().is_string()) {
    return fail(Code::kInvalid, "{} must be a string, and is {}", where,
                quote(to_json(value.json()), 64));
  }
  if (value.text().find('\0') == std::string_view::npos) return {};
  return fail(Code::kInvalid, "{} holds a NUL byte", where);
}

Result<> check_list(JsonView value, std::string_view where) {
  if (!value.present() || value.json().is_array()) return {};
  return fail(Code::kInvalid, "{} must be a list", where);
}

// It is the name of the task's folder.
Result<> check_task_name(std::string_view name) {
  if (name.empty()) return fail(Code::kInvalid, "a task needs a name");
  const auto is_unfit = [](unsigned char c) { return c < ' ' || c == '/'; };
  if (name.size() <= task_protocol::kMostNameBytes && !name.starts_with('.') &&
      std::ranges::none_of(name, is_unfit)) {
    return {};
  }
  return fail(Code::kInvalid,
              "a task's name has at most {} bytes, no slash, control character or leading dot",
              task_protocol::kMostNameBytes);
}

Result<std::optional<Duration>> timeout_of(JsonView seconds) {
  const int64_t count = seconds.present() ? seconds.integer(-1) : 0;
  if (count < 0 || count > INT32_MAX) {
    return fail(Code::kInvalid, "timeoutSeconds must be a whole number from 0 to {}", INT32_MAX);
  }
  return count == 0 ? std::optional<Duration>() : std::optional<Duration>(count * 1s);
}

bool asks_for_nothing(const Json& value) {
  return value.is_null() || (value.is_array() && value.get_array().empty()) ||
         (value.is_object() && value.get_object().empty());
}

}  // namespace

Result<> only_fields(JsonView value, std::string_view where, std::string_view known) {
  if (value.present() && !value.json().is_object()) {
    return fail(Code::kInvalid, "{} must be an object", where);
  }
  const auto names = split(known, ' ');
  for (const auto& [name, field] : value.fields()) {
    if (asks_for_nothing(field) || std::ranges::count(names, std::string_view(name)) > 0) continue;
    return fail(Code::kInvalid, "{} cannot have {}; it takes: {}", where, quote(name), known);
  }
  return {};
}

Result<> check_program(JsonView program, std::string_view where) {
  for (const char* list : {"command", "args"}) {
    TRY(check_list(program[list], fmt::format("{}.{}", where, list)));
    for (const JsonView word : program[list].items()) {
      TRY(check_text(word, fmt::format("an item of {}.{}", where, list)));
    }
  }
  if (program["workingDir"].present()) {
    TRY(check_text(program["workingDir"], fmt::format("{}.workingDir", where)));
  }
  const std::string env = fmt::format("{}.env", where);
  TRY(check_list(program["env"], env));
  for (const JsonView variable : program["env"].items()) {
    TRY(only_fields(variable, "an item of " + env, "name value"));
    if (variable["value"].present()) TRY(check_text(variable["value"], "a value in " + env));
  }
  return agent::check_variables(variables_of(program));
}

StringMap variables_of(JsonView program) {
  StringMap variables;
  for (const JsonView variable : program["env"].items()) {
    variables[variable["name"].string()] = variable["value"].text();
  }
  return variables;
}

Result<Spec> Spec::parse(JsonView task) {
  // The last four are ours to write. A caller may send back what it has read.
  TRY(only_fields(task, "a task",
                  "name owner process podTemplateSpec timeoutSeconds "
                  "processStatus podStatus container deletionTimestamp"));
  Spec spec{.name = task["name"].string(), .owner = task["owner"].string()};
  TRY(check_task_name(spec.name));
  if (task["owner"].present()) TRY(check_text(task["owner"], "owner"));
  for (const char* field : {"name", "owner", "process", "podTemplateSpec", "timeoutSeconds"}) {
    if (task[field].present()) place(spec.json, {field}) = task[field].json();
  }
  const JsonView process = spec.process();
  if (process.present() == spec.pod_template().present()) {
    return fail(Code::kInvalid, "a task needs either process or podTemplateSpec");
  }
  TRY_ASSIGN(spec.timeout,
             timeout_of(process["timeoutSeconds"].present() ? process["timeoutSeconds"]
                                                            : task["timeoutSeconds"]));
  if (!process.present()) return spec;
  TRY(only_fields(process, "process", "command args env workingDir timeoutSeconds"));
  TRY(check_program(process, "process"));
  if (process["command"].items().empty() && process["args"].items().empty()) {
    return fail(Code::kInvalid, "process.command is empty");
  }
  return spec;
}

}  // namespace sandbar::tasks

#include "objects/opensandbox.h"

#include <algorithm>
#include <array>

#include "base/task_protocol.h"
#include "objects/pod.h"
#include "objects/schema.h"
#include "objects/strategic_merge.h"
#include "objects/yaml.h"

namespace sandbar::opensandbox {
namespace {

constexpr std::string_view kOpenSandboxGroup = "sandbox.opensandbox.io";
constexpr std::string_view kExecutorName = "task-executor";
constexpr std::array<std::string_view, 5> kTaskStates{"Pending", "Running", "Unknown", "Succeed",
                                                      "Failed"};

bool is_executor(JsonView container) {
  return container["name"].text().find(kExecutorName) != std::string_view::npos ||
         container["image"].text().find(kExecutorName) != std::string_view::npos ||
         std::ranges::any_of(container["ports"].items(), [](JsonView port) {
           return port["containerPort"].integer() == task_protocol::kPort;
         });
}

Json schema_from(std::string_view notation) {
  return expand_schema(parse_yaml(notation).value().at(0));
}

Result<std::vector<std::string>> pods_in(const Object& batch, std::string_view annotation) {
  const std::string_view text = batch.annotation(annotation);
  if (text.empty()) return std::vector<std::string>();
  const auto parsed = parse_json(text);
  if (!parsed) return parsed.error().within(annotation);
  const JsonView pods = JsonView(*parsed)["pods"];
  if (!parsed->is_object() || (pods.present() && !pods.json().is_array()) ||
      !std::ranges::all_of(pods.items(), &Json::is_string)) {
    return fail(Code::kInvalid, R"({}: must have the form {{"pods":["NAME",...]}})", annotation);
  }
  return pods.strings();
}

Result<Json> patched(const Object& batch, std::string_view field, std::string_view patches,
                     size_t index) {
  Json result = batch.spec()[field].json();
  const JsonView patch = batch.spec()[patches].at(index);
  if (!patch.present()) return result;
  if (auto merged = strategic_merge(result, patch); !merged) {
    return merged.error().within(fmt::format("spec.{}[{}]", patches, index));
  }
  return result;
}

std::string secret_of(const Object& pod, const Vault& vault, std::string_view purpose) {
  return vault.derive(purpose, fmt::format("{}/{}", pod.controller()["uid"].text(), pod.name()));
}

}  // namespace

const Kind& batch_kind() { return kinds::at(kOpenSandboxGroup, "batchsandboxes"); }
const Kind& pool_kind() { return kinds::at(kOpenSandboxGroup, "pools"); }
const Kind& snapshot_kind() { return kinds::at(kOpenSandboxGroup, "sandboxsnapshots"); }

bool Allocation::keeps(std::string_view pod) const {
  return pod != kVacant && pod != kRetired && !release.contains(pod) && !released.contains(pod);
}

Result<Allocation> allocation_of(const Object& batch) {
  TRY_ASSIGN(auto pods, pods_in(batch, kAllocatedAnnotation));
  TRY_ASSIGN(const auto release, pods_in(batch, kReleaseAnnotation));
  TRY_ASSIGN(const auto released, pods_in(batch, kReleasedAnnotation));
  return Allocation{
      std::move(pods), {release.begin(), release.end()}, {released.begin(), released.end()}};
}

std::vector<std::string> members_of(const Object& batch) {
  const int64_t replicas = std::clamp<int64_t>(batch.spec()["replicas"].integer(), 0, kMostPods);
  std::vector<std::string> names(batch.deleting() ? 0 : replicas);
  const bool pooled = !batch.spec()["poolRef"].text().empty();
  const auto allocation = allocation_of(batch);
  for (size_t index = 0; index < names.size(); ++index) {
    if (!pooled) {
      names[index] = indexed_name(batch, index);
    } else if (allocation && index < allocation->pods.size() &&
               allocation->keeps(allocation->pods[index])) {
      names[index] = allocation->pods[index];
    }
  }
  return names;
}

std::string indexed_name(const Object& batch, size_t index) {
  return fmt::format("{}-{}", batch.name(), index);
}

bool has_finalizer(const Object& object, std::string_view name) {
  return std::ranges::any_of(object.metadata()["finalizers"].items(),
                             [name](JsonView entry) { return entry.text() == name; });
}

bool releases_when_done(const Object& batch) {
  return has_tasks(batch) && batch.spec()["taskResourcePolicyWhenCompleted"].text() == "Release";
}

bool can_ever_serve(const Object& pool, const Object& batch) {
  const int64_t replicas = batch.spec()["replicas"].integer();
  const int64_t at_once = releases_when_done(batch) ? std::min<int64_t>(replicas, 1) : replicas;
  return at_once <= pool.spec()["capacitySpec"]["poolMax"].integer();
}

std::string_view executor_in(JsonView spec) {
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const JsonView container : spec[list].items()) {
      const bool stays = list == "containers" || container["restartPolicy"].text() == "Always";
      if (stays && is_executor(container)) return container["name"].text();
    }
  }
  return {};
}

bool runs_tasks(JsonView pod_template) {
  return !executor_in(pod_template["spec"]).empty() ||
         !pod_template["metadata"]["annotations"][pod::kAgentAnnotation].text().empty();
}

std::string agent_secret_of(const Object& pod, const Vault& vault) {
  return pod.annotation(pod::kAgentAnnotation).empty() ? "" : secret_of(pod, vault, "member init");
}

std::string task_key_of(const Object& pod, const Vault& vault) {
  return secret_of(pod, vault, "task key");
}

Json TaskRecord::json() const {
  JsonObject entry{{"state", kTaskStates.at(static_cast<size_t>(state))}};
  if (restarts != 0) entry["restarts"] = restarts;
  if (pod_index) entry["podIndex"] = static_cast<int64_t>(*pod_index);
  if (exit_code) entry["exitCode"] = *exit_code;
  if (!pod_uid.empty()) entry["podUID"] = pod_uid;
  if (!reason.empty()) entry["reason"] = reason;
  if (!message.empty()) entry["message"] = message;
  if (!container.empty()) entry["container"] = container;
  return entry;
}

TaskRecord failed(TaskRecord record, std::string reason, std::string message) {
  record.state = TaskRecord::State::kFailed;
  record.reason = std::move(reason);
  record.message = std::move(message);
  return record;
}

TaskRecord task_record_of(const Object& batch, size_t index) {
  const JsonView entry = batch.status()["tasks"].at(index);
  TaskRecord record{.pod_uid = entry["podUID"].string(),
                    .restarts = entry["restarts"].integer(),
                    .reason = entry["reason"].string(),
                    .message = entry["message"].string(),
                    .container = entry["container"].string()};
  if (entry["podIndex"].present()) record.pod_index = entry["podIndex"].integer();
  if (entry["exitCode"].present()) record.exit_code = entry["exitCode"].integer();
  if (const auto* state = std::ranges::find(kTaskStates, entry["state"].text());
      state != kTaskStates.end()) {
    record.state = static_cast<TaskRecord::State>(state - kTaskStates.begin());
  }
  return record;
}

Result<Json> pod_template_of(const Object& batch, size_t index) {
  return patched(batch, "template", "shardPatches", index);
}

Result<Json> task_of(const Object& batch, size_t index) {
  static const Json kSchema = schema_from(R"(
    metadata: object
    spec:
      process: {command: [string], args: [string], env: [{name!: string, value: string}],
                workingDir: string, timeoutSeconds: &seconds {$: {type: integer, minimum: 0}}}
      podTemplateSpec: object
      timeoutSeconds: *seconds)");
  TRY_ASSIGN(Json source, patched(batch, "taskTemplate", "shardTaskPatches", index));
  const std::string path = batch.spec()["shardTaskPatches"].at(index).present()
                               ? fmt::format("spec.shardTaskPatches[{}]", index)
                               : "spec.taskTemplate";
  TRY(conform(source, kSchema, path));
  const JsonView spec = JsonView(source)["spec"];
  const JsonView process = spec["process"];
  Json task = JsonObject{{"name", indexed_name(batch, index)}, {"owner", batch.uid()}};
  if (spec["podTemplateSpec"].present()) {
    if (process.present()) {
      return fail(Code::kInvalid, "{}: a task has a process or a podTemplateSpec, not both", path);
    }
    place(task, {"podTemplateSpec"}) = spec["podTemplateSpec"].json();
  } else if (process["command"].items().empty() && process["args"].items().empty()) {
    return fail(Code::kInvalid, "{}.spec.process.command is required for task {}", path, index);
  } else {
    place(task, {"process"}) = process.json();
  }
  if (const JsonView timeout = spec["timeoutSeconds"]; timeout.present()) {
    place(process.present() ? place(task, {"process"}) : task, {"timeoutSeconds"}) = timeout.json();
  }
  return task;
}

Result<RestartConfig> restart_config_of(const Object& pool) {
  static const Json kSchema = schema_from(
      "{blacklist: [string], retryInterval: duration, restartCommand: [string],"
      " maxRetries: {$: {type: integer, minimum: 0}}}");
  RestartConfig config;
  const std::string_view text = pool.annotation(kRestartConfigAnnotation);
  if (text.empty()) return config;
  auto parsed = parse_json(text);
  if (!parsed) return parsed.error().within(kRestartConfigAnnotation);
  TRY(conform(*parsed, kSchema, kRestartConfigAnnotation));
  const JsonView given(*parsed);
  config.spared = given["blacklist"].strings();
  config.command = given["restartCommand"].strings();
  config.most_retries = given["maxRetries"].integer(config.most_retries);
  if (const auto interval = parse_duration(given["retryInterval"].text())) {
    config.retry_interval = std::max<Duration>(*interval, 1s);
  }
  return config;
}

}  // namespace sandbar::opensandbox

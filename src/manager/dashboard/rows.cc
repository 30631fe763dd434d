#include "manager/dashboard/rows.h"

#include <array>

#include "manager/census.h"
#include "manager/extensions.h"
#include "manager/sandbox_view.h"
#include "objects/agentsandbox.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/opensandbox.h"

namespace sandbar::manager {
namespace {

void add_row_message(JsonObject& row, JsonView message) {
  if (!message.text().empty()) row["message"] = message.text().substr(0, kLongestRowMessage);
}

void add_trouble(JsonObject& row, JsonView status, std::string_view condition) {
  if (!condition_holds(status, condition)) return;
  add_row_message(row, find_condition(status, condition)["message"]);
}

// `pairs`, and the labels that a user gave.
JsonObject row_metadata(const Object& sandbox, StringMap pairs) {
  for (auto& [key, value] : sandbox.metadata()["labels"].string_map()) {
    if (!is_reserved_key(key) && !key.starts_with("agents.x-k8s.io/")) pairs.emplace(key, value);
  }
  JsonObject kept;
  for (const auto& [key, value] : pairs) {
    if (kept.size() == kMostRowPairs) break;
    kept[key.substr(0, kLongestRowText)] = std::string_view(value).substr(0, kLongestRowText);
  }
  return kept;
}

JsonObject kruise_sandbox_fields(const Object& sandbox) {
  JsonObject row{{"state", state_name_of(sandbox)},
                 {"template", kruise::template_id_of(sandbox).substr(0, kLongestRowText)},
                 {"started", unix_millis(position_of(sandbox).started)},
                 {"metadata", row_metadata(sandbox, metadata_of(sandbox, Manner::kE2b))}};
  if (!kruise::is_pooled(sandbox)) row["id"] = kruise::id_of(sandbox);
  const bool kept_for_ever = kruise::is_paused(sandbox) && !kruise::retention_of(sandbox);
  if (const auto end = kruise::deadline_of(sandbox); end && !kept_for_ever) {
    row["ends"] = unix_millis(*end);
  }
  add_row_message(row, sandbox.status()["message"]);
  return row;
}

std::string_view agent_sandbox_state(const Object& sandbox) {
  if (sandbox.deleting() || condition_holds(sandbox.status(), "Finished") ||
      find_condition(sandbox.status(), "Ready")["reason"].text() == "SandboxExpired") {
    return "ended";
  }
  if (agentsandbox::is_suspended(sandbox)) return "paused";
  if (!agentsandbox::is_ready_now(sandbox)) return "starting";
  return agentsandbox::is_pooled(sandbox) ? "warm" : "running";
}

JsonObject agent_sandbox_fields(const Object& sandbox) {
  const std::string_view origin = sandbox.annotation(agentsandbox::kTemplateAnnotation);
  JsonObject row{{"state", agent_sandbox_state(sandbox)},
                 {"template", origin.substr(0, kLongestRowText)},
                 {"started", unix_millis(sandbox.created())},
                 {"metadata", row_metadata(sandbox, {})}};
  if (const auto end = time_of(sandbox.spec()["shutdownTime"])) row["ends"] = unix_millis(*end);
  if (!agentsandbox::is_ready_now(sandbox)) {
    add_row_message(row, find_condition(sandbox.status(), "Ready")["message"]);
  }
  return row;
}

JsonObject sandbox_set_fields(const Object& set) {
  const JsonView status = set.status();
  JsonObject row{{"wanted", set.spec()["replicas"].integer()},
                 {"ready", status["availableReplicas"].integer()},
                 {"total", status["replicas"].integer()},
                 {"outdated", status["replicas"].integer() - status["updatedReplicas"].integer()}};
  add_trouble(row, status, "ReplicaFailure");
  return row;
}

JsonObject pod_pool_fields(const Object& pool) {
  const JsonView status = pool.status();
  JsonObject row{{"wanted", pool.spec()["capacitySpec"]["bufferMin"].integer()},
                 {"ready", status["available"].integer()},
                 {"total", status["total"].integer()},
                 {"outdated", status["total"].integer() - status["updated"].integer()}};
  add_trouble(row, status, opensandbox::kBlockedCondition);
  return row;
}

JsonObject warm_pool_fields(const Object& pool) {
  return {{"wanted", pool.spec()["replicas"].integer()},
          {"ready", pool.status()["readyReplicas"].integer()},
          {"total", pool.status()["replicas"].integer()},
          {"outdated", 0}};
}

// With tasks, the progress is theirs. Without, it is that of the pods.
JsonObject batch_fields(const Object& batch) {
  const JsonView status = batch.status();
  const bool tasks = opensandbox::has_tasks(batch);
  const int64_t ready = status["ready"].integer();
  JsonObject row{
      {"tasks", tasks},
      {"phase", status["phase"].text()},
      {"total", batch.spec()["replicas"].integer()},
      {"done", tasks ? status["taskSucceed"].integer() : ready},
      {"active", tasks ? status["taskRunning"].integer() : status["allocated"].integer() - ready},
      {"failed", status["taskFailed"].integer()}};
  add_trouble(row, status, opensandbox::kBlockedCondition);
  return row;
}

JsonObject update_fields(const Object& operation) {
  const JsonView status = operation.status();
  JsonObject row{{"phase", operation.spec()["paused"].flag() ? "Paused" : status["phase"].text()},
                 {"total", status["replicas"].integer()},
                 {"done", status["updatedReplicas"].integer()},
                 {"active", status["updatingReplicas"].integer()},
                 {"failed", status["failedReplicas"].integer()}};
  add_trouble(row, status, "Failed");
  return row;
}

}  // namespace

JsonObject ShownKind::row_of(const Object& object) const {
  JsonObject row = fields_of(object);
  row["kind"] = kind.name;
  row["team"] = object.ns();
  row["name"] = object.name();
  if (section != kSandboxesSection) row["started"] = unix_millis(object.created());
  return row;
}

std::span<const ShownKind> shown_kinds() {
  static const std::array<ShownKind, 7> kShown{{
      {"kruise", kinds::sandbox(), kSandboxesSection, kruise_sandbox_fields},
      {"kruise", kinds::sandbox_set(), kPoolsSection, sandbox_set_fields},
      {"kruise", kinds::at(kinds::sandbox().group, "sandboxupdateops"), "rollouts", update_fields,
       false},
      {"opensandbox", opensandbox::batch_kind(), "batches", batch_fields},
      {"opensandbox", opensandbox::pool_kind(), kPoolsSection, pod_pool_fields, false},
      {"agentsandbox", agentsandbox::sandbox_kind(), kSandboxesSection, agent_sandbox_fields},
      {"agentsandbox", agentsandbox::pool_kind(), kPoolsSection, warm_pool_fields, false},
  }};
  return kShown;
}

}  // namespace sandbar::manager

#include "manager/pause_fields.h"

#include "controllers/kruise/blueprint.h"
#include "objects/kruise.h"
#include "objects/kruise_pause.h"
#include "objects/schema.h"
#include "objects/yaml.h"
#include "store/pod_states.h"

namespace sandbar::manager {
namespace {

constexpr Duration kShortestRetention = 1h;

// In the notation of kinds.yaml.
constexpr std::string_view kStateRequestSchemas = R"(
pause: {memory: boolean, requireHealthyGuest: boolean}
resume: {timeout: integer, memory: boolean, autoPause: boolean, cpuCount: integer, memoryMB: integer}
retention: {pausedRetentionSeconds: integer}
refresh: {duration: integer}
snapshot: {name: string, memory: boolean}
fork: {count: integer, timeout: integer}
)";

}  // namespace

Result<> conform_state_request(Json& body, std::string_view name) {
  static const Json kSchemas = expand_schema(parse_yaml(kStateRequestSchemas).value().at(0));
  return conform(body, JsonView(kSchemas)["properties"][name]);
}

Result<std::string> read_retention_seconds(JsonView seconds) {
  if (!seconds.present()) return std::string();
  if (seconds.integer() < kShortestRetention / 1s ||
      seconds.integer() > kruise::kLongestRetention / 1s) {
    return fail(Code::kInvalid, "pausedRetentionSeconds: must be from {} to {}",
                kShortestRetention / 1s, kruise::kLongestRetention / 1s);
  }
  return fmt::format("{}s", seconds.integer());
}

Error as_refusal(Error error) {
  if (error.code == Code::kUnsupported) error.code = Code::kInvalid;
  return error;
}

Result<> read_pause_fields(JsonView body, Manner manner, kruise::Order& order) {
  const bool pauses = body["autoPause"].flag();
  const bool resumes = body["autoResume"]["enabled"].flag();
  const JsonView memory = body["autoPauseMemory"];
  if (!memory.flag(true) && !pauses) {
    return fail(Code::kInvalid, "autoPauseMemory: false needs autoPause: true");
  }
  if (!memory.flag(true) && resumes) {
    return fail(Code::kInvalid,
                "autoPauseMemory: false cannot go with autoResume, which needs the processes");
  }
  if (pauses) {
    std::string levels(memory.flag(true) ? kLiveLevel : "filesystem");
    if (!memory.present()) levels = manner == Manner::kKruise ? "default,stop" : kDefaultLevel;
    order.annotations.emplace(kruise::kAutoPauseAnnotation, std::move(levels));
  }
  if (resumes) {
    order.annotations.emplace(kruise::kAutoResumeAnnotation,
                              fmt::format("{}s", order.lifetime.value_or(0s) / 1s));
  }
  TRY_ASSIGN(std::string retention, read_retention_seconds(body["pausedRetentionSeconds"]));
  if (!retention.empty()) order.annotations.emplace(kruise::kRetentionAnnotation, retention);
  return {};
}

Result<> check_auto_pause(const Context& context, const kruise::Order& order) {
  const auto asked = order.annotations.find(kruise::kAutoPauseAnnotation);
  if (asked == order.annotations.end()) return {};
  TRY_ASSIGN(const Json blueprint,
             kruise::blueprint_of(*order.source, context.caches.of(kinds::sandbox_template())));
  TRY_ASSIGN(const std::vector<Keep> levels, read_levels(asked->second, Keep::kFreeze));
  if (levels.back() == Keep::kNothing) return {};
  const PodStates* states = context.pods.states();
  if (states == nullptr || !kruise::has_agent(blueprint, context.pods)) {
    return fail(Code::kInvalid, "autoPause: {} runs no agent that could freeze or save it",
                quote(order.source->name()));
  }
  const Object pod(JsonView(blueprint)["template"].json());
  for (const Keep keep : levels) {
    if (states->can_keep(pod, level_of(keep))) return {};
  }
  return as_refusal(states->can_keep(pod, level_of(levels.front())).error().within("autoPause"));
}

void show_state(JsonObject& view, const Object& sandbox, Manner manner) {
  const bool paused = kruise::is_paused(sandbox);
  view["state"] = paused ? "paused" : "running";
  const std::optional<Duration> retention = kruise::retention_of(sandbox);
  // The Python SDK needs these two, even as null.
  view["pausedRetentionSeconds"] = retention ? Json(*retention / 1s) : Json();
  view["expiresAt"] = paused && retention ? sandbox.spec()["shutdownTime"].json() : Json();
  if (const auto end = kruise::deadline_of(sandbox)) view["endAt"] = kruise::format_deadline(*end);
  if (condition_holds(sandbox.status(), kruise::kMemoryLostCondition)) view["memoryLost"] = true;
  if (!paused || pause_stage_of(sandbox) == PauseStage::kAwake) return;
  const PauseRecord record = PauseRecord::of(sandbox);
  if (manner == Manner::kE2b) view["endAt"] = format_time(record.since, 6);
  view["stateLevel"] = name_of(record.kept);
  if (record.kept == Keep::kNothing) return;
  view["pauseMode"] =
      record.kept == Keep::kFilesystem || record.memory_lost ? "filesystem" : "full";
}

JsonObject lifecycle_of(const Object& sandbox) {
  return {{"onTimeout", kruise::pauses_at_deadline(sandbox) ? "pause" : "kill"},
          {"autoResume", !sandbox.annotation(kruise::kAutoResumeAnnotation).empty()}};
}

}  // namespace sandbar::manager

#include "objects/kruise_pause.h"

#include <algorithm>

#include "objects/kruise.h"
#include "objects/kruise_changes.h"

namespace sandbar::kruise {
namespace {

bool lists_content(JsonView spec, std::string_view content) {
  return std::ranges::count(spec["persistentContents"].items(), content,
                            [](JsonView one) { return one.text(); }) > 0;
}

bool asks_for_freeze(JsonView spec) {
  return spec["pauseStrategy"]["hibernateStrategy"]["type"].text() == "Freeze";
}

std::string_view saved_levels_of(JsonView spec) {
  if (lists_content(spec, "memory")) return "memory";
  return lists_content(spec, "filesystem") ? "filesystem" : "memory,filesystem";
}

Result<> check_pause_strategy(JsonView spec) {
  const JsonView strategy = spec["pauseStrategy"];
  const JsonView way = strategy["hibernateStrategy"]["type"];
  if (way.text("Snapshot") != "Snapshot" && !asks_for_freeze(spec)) {
    return fail(Code::kInvalid,
                "spec.pauseStrategy.hibernateStrategy.type: {} is neither Snapshot nor Freeze",
                quote(way.text()));
  }
  const bool hibernates = strategy["type"].text() == "Hibernate";
  if (asks_for_freeze(spec) && !hibernates) {
    return fail(Code::kInvalid, "spec.pauseStrategy.type: must be Hibernate for a Freeze");
  }
  if (hibernates && lists_content(spec, "ip") && !asks_for_freeze(spec)) {
    return fail(Code::kInvalid,
                "spec.persistentContents: a new pod cannot keep the ip; set "
                "spec.pauseStrategy.hibernateStrategy.type to Freeze");
  }
  return {};
}

std::string_view asked_origin_of(const Object& sandbox) {
  return sandbox.spec()["template"]["metadata"]["annotations"][state::kRestoreAnnotation].text(
      sandbox.annotation(kRestoreFromAnnotation));
}

}  // namespace

const Kind& checkpoint_kind() { return kinds::at("agents.kruise.io", "checkpoints"); }

Result<Duration> read_ttl(std::string_view text) {
  const auto days =
      text.ends_with('d') ? parse_number<uint16_t>(text.substr(0, text.size() - 1)) : std::nullopt;
  Result<Duration> ttl = days ? Duration(std::chrono::days(*days)) : parse_duration(text);
  if (ttl && *ttl >= 0s && *ttl <= kLongestRetention) return ttl;
  return fail(Code::kInvalid, "{} is not a duration of up to 100 years, such as 30m or 30d",
              quote(text));
}

Result<Duration> read_retention(std::string_view text) {
  if (text == "forever") return kLongestRetention;
  TRY_ASSIGN(const Duration retention, read_ttl(text));
  if (retention == 0s) return fail(Code::kInvalid, "must be more than 0, or forever");
  return retention;
}

std::optional<Duration> retention_of(const Object& sandbox) {
  const std::string_view text = sandbox.annotation(kRetentionAnnotation);
  if (text.empty() || text == "forever") return std::nullopt;
  const Result<Duration> retention = read_retention(text);
  return retention ? std::optional(*retention) : std::nullopt;
}

bool is_paused(const Object& sandbox) {
  const JsonView status = sandbox.status();
  const std::string_view phase = status["phase"].text();
  if (phase == "Paused" || phase == "Resuming") return true;
  return sandbox.spec()["paused"].flag() &&
         status["pause"]["failure"]["generation"].integer(-1) != sandbox.generation();
}

bool is_alive(const Object& sandbox, Time now) {
  const State state = state_of(sandbox, now);
  return state == State::kRunning || state == State::kPaused;
}

PauseRecord pause_record_of(const Object& sandbox) {
  PauseRecord record = PauseRecord::of(sandbox);
  if (record.stage != PauseStage::kAwake) return record;
  const std::string_view phase = sandbox.status()["phase"].text();
  if (phase == "Paused") record.stage = PauseStage::kReleasing;
  if (phase == "Resuming") record.stage = PauseStage::kRestoring;
  return record;
}

std::string pause_levels_of(const Object& sandbox) {
  const JsonView spec = sandbox.spec();
  const std::string_view asked = sandbox.annotation(kPauseLevelAnnotation);
  const std::string_view strategy = spec["pauseStrategy"]["type"].text();
  if (!asked.empty() && (strategy.empty() || !asked.starts_with(kDefaultLevel))) {
    return std::string(asked);
  }
  if (strategy != "Hibernate") return "stop";
  return std::string(asks_for_freeze(spec) ? "freeze" : saved_levels_of(spec));
}

bool keeps_address(const Object& sandbox) { return lists_content(sandbox.spec(), "ip"); }

bool wakes_on_traffic(const Object& sandbox) {
  // Any stranger's request would otherwise end what its owner may yet want to look into.
  return !sandbox.annotation(kAutoResumeAnnotation).empty() && !resumes_cold(sandbox);
}

bool pauses_at_deadline(const Object& sandbox) {
  return !sandbox.annotation(kAutoPauseAnnotation).empty() || sandbox.spec()["pauseTime"].present();
}

std::optional<Time> deadline_of(const Object& sandbox) {
  const auto pause = time_of(sandbox.spec()["pauseTime"]);
  const auto end = time_of(sandbox.spec()["shutdownTime"]);
  return pause && (!end || *pause < *end) ? pause : end;
}

Json deadline_patch(const Object& sandbox, Time deadline) {
  if (!pauses_at_deadline(sandbox)) return JsonObject{{"shutdownTime", format_deadline(deadline)}};
  const Time end = deadline + retention_of(sandbox).value_or(kLongestRetention);
  return JsonObject{{"pauseTime", format_deadline(deadline)},
                    {"shutdownTime", format_deadline(end)}};
}

Origin origin_of(const Object& sandbox, JsonView blueprint) {
  const JsonView status = sandbox.status();
  if (const JsonView own = status["pause"]["checkpointId"];
      pause_stage_of(sandbox) > PauseStage::kMoving && own.present()) {
    return {own.string(), resumes_cold(sandbox)};
  }
  if (const JsonView upgrade = status["checkpointId"];
      upgrade.present() &&
      find_condition(status, kUpgradingPhase)["reason"].text() != "Checkpointing") {
    return {upgrade.string(), true};
  }
  Origin origin = Origin::in(blueprint["template"]["metadata"]);
  if (origin.checkpoint.empty()) origin.checkpoint = sandbox.annotation(kRestoreFromAnnotation);
  // Processes cannot go on in a pod that an upgrade has changed.
  origin.files_only = origin.files_only || find_condition(status, kUpgradingPhase).present();
  return origin;
}

Origin origin_in(const Object& checkpoint) {
  return {checkpoint.status()["checkpointId"].string(),
          checkpoint.status()["level"].text() == name_of(Keep::kFilesystem)};
}

Result<std::vector<Keep>> checkpoint_levels_of(JsonView spec) {
  for (const std::string& content : spec["persistentContents"].strings()) {
    if (content == "podInfo" || content == "memory" || content == "filesystem") continue;
    return fail(Code::kInvalid,
                "spec.persistentContents: {} is not one of podInfo, memory, filesystem",
                quote(content));
  }
  return read_levels(saved_levels_of(spec), Keep::kNothing);
}

Result<> check_pause_fields(const Object& object, const Object* before) {
  const JsonView spec = object.spec();
  // What was there before must not keep a sandbox's deadline from being moved.
  if (before == nullptr || check_pause_strategy(before->spec())) TRY(check_pause_strategy(spec));
  TRY(check_pause_annotations(object));
  if (before == nullptr || is_pooled(*before) || before->status()["phase"].text() != "Running" ||
      asked_origin_of(object).empty() || asked_origin_of(object) == asked_origin_of(*before) ||
      before->spec()["templateRef"].present()) {
    return {};
  }
  if (spec["upgradePolicy"]["type"].text() == "Recreate" &&
      pod_revision_of(spec) != pod_revision_of(before->spec())) {
    return {};
  }
  return fail(Code::kInvalid, "{}: a running sandbox cannot be given a checkpoint; make a new one",
              kRestoreFromAnnotation);
}

Result<> check_checkpoint(JsonView spec, const Object* before) {
  if (spec["sandboxName"].text().empty() && spec["podName"].text().empty()) {
    return fail(Code::kInvalid, "spec.sandboxName or spec.podName is required");
  }
  if (!spec["sandboxName"].text().empty() && !spec["podName"].text().empty() &&
      spec["sandboxName"].text() != spec["podName"].text()) {
    return fail(Code::kInvalid, "spec.sandboxName and spec.podName name different things");
  }
  TRY(checkpoint_levels_of(spec));
  if (const JsonView ttl = spec["ttlAfterFinished"]; ttl.present()) {
    if (auto read = read_ttl(ttl.text()); !read)
      return read.error().within("spec.ttlAfterFinished");
  }
  for (const std::string_view field :
       {"sandboxName", "podName", "keepRunning", "persistentContents"}) {
    if (before == nullptr || before->spec()[field].json() == spec[field].json()) continue;
    return fail(Code::kInvalid, "spec.{}: cannot change; make another Checkpoint", field);
  }
  return {};
}

}  // namespace sandbar::kruise

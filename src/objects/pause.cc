#include "objects/pause.h"

#include <algorithm>
#include <array>

#include "objects/kruise_pause.h"

namespace sandbar {
namespace {

constexpr std::array<std::string_view, 4> kKeepNames{"stop", "freeze", "filesystem", "memory"};
constexpr std::array<std::string_view, 9> kPauseStageNames{"Awake",     "Freezing", "Frozen",
                                                           "Thawing",   "Saving",   "Moving",
                                                           "Releasing", "Stored",   "Restoring"};
constexpr std::string_view kCheckpointImagePrefix = "checkpoint.sandbar.dev/";

}  // namespace

std::string_view name_of(Keep keep) { return kKeepNames.at(static_cast<size_t>(keep)); }

std::optional<Keep> keep_named(std::string_view name) {
  const auto* found = std::ranges::find(kKeepNames, name);
  if (found == kKeepNames.end()) return std::nullopt;
  return static_cast<Keep>(found - kKeepNames.begin());
}

StateLevel level_of(Keep keep) {
  if (keep == Keep::kFreeze) return StateLevel::kFreeze;
  return keep == Keep::kMemory ? StateLevel::kMemory : StateLevel::kFilesystem;
}

Result<std::vector<Keep>> read_levels(std::string_view text, Keep server_default) {
  using enum Keep;
  std::vector<Keep> levels;
  for (const std::string_view word : split(text, ',')) {
    if (word == kDefaultLevel) {
      levels.insert(levels.end(), {server_default, kFreeze, kFilesystem});
    } else if (word == kLiveLevel) {
      levels.insert(levels.end(),
                    {server_default == kMemory ? kMemory : kFreeze, kFreeze, kMemory});
    } else if (const std::optional<Keep> keep = keep_named(word)) {
      levels.push_back(*keep);
    } else {
      levels.clear();
      break;
    }
  }
  if (!levels.empty()) return levels;
  return fail(Code::kInvalid, "{} is not one of freeze, filesystem, memory, stop", quote(text));
}

Result<> check_pause_annotations(const Object& object) {
  const JsonView annotations = object.metadata()["annotations"];
  if (const JsonView level = annotations[kPauseLevelAnnotation]; level.present()) {
    const auto levels = read_levels(level.text(), Keep::kFreeze);
    if (!levels) return levels.error().within(kPauseLevelAnnotation);
  }
  if (annotations[kResumeLevelAnnotation].present() && !resumes_cold(object)) {
    return fail(Code::kInvalid, "{}: must be filesystem", kResumeLevelAnnotation);
  }
  return {};
}

PauseStage pause_stage_of(const Object& object) {
  const auto* name = std::ranges::find(kPauseStageNames, object.status()["pause"]["stage"].text());
  return static_cast<PauseStage>(name == kPauseStageNames.end() ? 0
                                                                : name - kPauseStageNames.begin());
}

PauseRecord PauseRecord::of(const Object& object) {
  const JsonView stored = object.status()["pause"];
  PauseRecord record{.stage = pause_stage_of(object),
                     .kept = keep_named(stored["level"].text()).value_or(Keep::kNothing),
                     .checkpoint = stored["checkpointId"].string(),
                     .since = time_of(stored["since"]).value_or(Time()),
                     .restarts = stored["restarts"].integer(),
                     .memory_lost = stored["memoryLost"].flag(),
                     .generation = stored["failure"]["generation"].integer(),
                     .spec = stored["spec"].json()};
  if (const JsonView failure = stored["failure"]; failure.present()) {
    record.failure = Error{code_of_http_status(static_cast<int>(failure["code"].integer())),
                           failure["message"].string()};
  }
  return record;
}

void PauseRecord::write_to(Json& status) const {
  erase(status, {"pause"});
  if (stage == PauseStage::kAwake && !failure && !memory_lost) return;
  JsonObject stored{{"stage", kPauseStageNames.at(static_cast<size_t>(stage))},
                    {"since", format_time(since, 6)}};
  if (stage != PauseStage::kAwake) {
    stored["level"] = name_of(kept);
    if (!checkpoint.empty()) stored["checkpointId"] = checkpoint;
    if (restarts != 0) stored["restarts"] = restarts;
    if (!spec.is_null()) stored["spec"] = spec;
  }
  if (memory_lost) stored["memoryLost"] = true;
  if (failure) {
    stored["failure"] = JsonObject{{"code", http_status(failure->code)},
                                   {"message", failure->message},
                                   {"generation", generation}};
  }
  place(status, {"pause"}) = std::move(stored);
}

Origin Origin::in(JsonView metadata) {
  const JsonView annotations = metadata["annotations"];
  return {annotations[state::kRestoreAnnotation].string(),
          annotations[state::kRestoreLevelAnnotation].text() == "filesystem"};
}

void Origin::write_to(Json& metadata) const {
  erase(metadata, {"annotations", state::kRestoreAnnotation});
  erase(metadata, {"annotations", state::kRestoreLevelAnnotation});
  if (checkpoint.empty()) return;
  place(metadata, {"annotations", state::kRestoreAnnotation}) = checkpoint;
  if (files_only) place(metadata, {"annotations", state::kRestoreLevelAnnotation}) = "filesystem";
}

std::string checkpoint_image(std::string_view checkpoint, std::string_view image) {
  return fmt::format("{}{}/{}", kCheckpointImagePrefix, checkpoint, image);
}

std::pair<std::string_view, std::string_view> split_checkpoint_image(std::string_view image) {
  if (!image.starts_with(kCheckpointImagePrefix)) return {{}, image};
  return cut(image.substr(kCheckpointImagePrefix.size()), '/');
}

std::vector<std::string> checkpoints_named_by(const Object& object) {
  std::vector<std::string> ids;
  const auto add = [&ids](std::string_view id) {
    if (!id.empty()) ids.emplace_back(id);
  };
  const JsonView status = object.status();
  add(status["pause"]["checkpointId"].text());
  add(status["checkpointId"].text());
  add(object.annotation(kruise::kRestoreFromAnnotation));
  for (const JsonView pod : {JsonView(object.json()), object.spec()["template"],
                             object.spec()["podTemplate"], status["pause"]["spec"]["template"]}) {
    add(pod["metadata"]["annotations"][state::kRestoreAnnotation].text());
    for (const JsonView container : pod["spec"]["containers"].items()) {
      add(split_checkpoint_image(container["image"].text()).first);
    }
  }
  return ids;
}

}  // namespace sandbar

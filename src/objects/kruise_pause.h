#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "objects/kinds.h"
#include "objects/pause.h"

// Pausing an OpenKruise Sandbox, and the kind Checkpoint.
namespace sandbar::kruise {

const Kind& checkpoint_kind();

// On a Sandbox: the id of the checkpoint that it starts from.
inline constexpr std::string_view kRestoreFromAnnotation = "agents.kruise.io/restore-from";
// How long it is kept while paused: a duration, or "forever".
inline constexpr std::string_view kRetentionAnnotation =
    "agents.kruise.io/reserve-paused-sandbox-duration";
// Ours: its deadline is a pauseTime, and this is the level of that pause.
inline constexpr std::string_view kAutoPauseAnnotation = "sandbar.dev/auto-pause";
// Ours: traffic wakes it, for this duration.
inline constexpr std::string_view kAutoResumeAnnotation = "sandbar.dev/auto-resume";
// Ours, in a pod template: the variables of the sandbox that a checkpoint was taken of, sealed.
inline constexpr std::string_view kSavedEnvAnnotation = "sandbar.dev/saved-env";
inline constexpr std::string_view kMemoryLostCondition = "sandbar.dev/MemoryLost";

inline constexpr std::string_view kCheckpointFinalizer = "agents.kruise.io/checkpoint";
inline constexpr std::string_view kCheckpointIdLabel = "agents.kruise.io/checkpoint-id";
inline constexpr std::string_view kSandboxNameLabel = "agents.kruise.io/sandbox-name";
// Ours: with "true", a Checkpoint gets no SandboxTemplate.
inline constexpr std::string_view kNoTemplateLabel = "sandbar.dev/no-template";

// What OpenKruise means by "forever".
inline constexpr Duration kLongestRetention = std::chrono::days(36'500);
Result<Duration> read_retention(std::string_view text);
// Nothing if it is kept for ever.
std::optional<Duration> retention_of(const Object& sandbox);

// From when it is asked to pause, unless that has failed, until it is awake again.
bool is_paused(const Object& sandbox);
// Running or paused, as its owner sees it.
bool is_alive(const Object& sandbox, Time now);
// With what OpenKruise's own controller left, which is only a phase.
PauseRecord pause_record_of(const Object& sandbox);
// What its next pause is to keep, as read_levels() takes it.
std::string pause_levels_of(const Object& sandbox);
// Whether a pause must not cost it its pod's address.
bool keeps_address(const Object& sandbox);
// Whether a request for one of its ports wakes it.
bool wakes_on_traffic(const Object& sandbox);

bool pauses_at_deadline(const Object& sandbox);
// When it is paused or ended. Nothing for never.
std::optional<Time> deadline_of(const Object& sandbox);
// A merge patch of its spec.
Json deadline_patch(const Object& sandbox, Time deadline);

// Where a new pod of the Sandbox starts from now.
Origin origin_of(const Object& sandbox, JsonView blueprint);
// Of a Checkpoint that has succeeded.
Origin origin_in(const Object& checkpoint);
// Those of which a Checkpoint is to have the first that can be had.
Result<std::vector<Keep>> checkpoint_levels_of(JsonView spec);
// Go's durations, and days, as in "30d".
Result<Duration> read_ttl(std::string_view text);

// For admission. The first is for a Sandbox, a SandboxSet or a SandboxTemplate.
Result<> check_pause_fields(const Object& object, const Object* before);
Result<> check_checkpoint(JsonView spec, const Object* before);

}  // namespace sandbar::kruise

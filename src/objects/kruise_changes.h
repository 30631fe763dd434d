#pragma once

#include <span>
#include <string>
#include <string_view>

#include "objects/object.h"
#include "objects/selector.h"

// Changing an OpenKruise Sandbox that is running: in place, by a new pod, or for a new owner.
namespace sandbar::kruise {

inline constexpr std::string_view kUpgradingPhase = "Upgrading";  // Also a condition's type.
inline constexpr std::string_view kRecyclingPhase = "Recycling";  // Likewise.
inline constexpr std::string_view kInPlaceCondition = "InplaceUpdate";

inline constexpr std::string_view kUpdateOpsLabel = "agents.kruise.io/update-ops";
inline constexpr std::string_view kUpgradeFailedLabel = "agents.kruise.io/upgrade-failed";
inline constexpr std::string_view kRecyclableAnnotation = "agents.kruise.io/cleanup-enabled";
inline constexpr std::string_view kRecycleAnnotation = "agents.kruise.io/cleanup";
inline constexpr std::string_view kRetainAnnotation = "agents.kruise.io/cleanup-retain-on-failure";
// Ours: new with each recycling, so that what an owner learnt of the agent's secret is of no use.
inline constexpr std::string_view kLifeAnnotation = "sandbar.dev/life";

// Of all in a Sandbox's spec that its pod is made from, but for labels and annotations.
std::string pod_revision_of(JsonView spec);
// The same without containers' images, CPU and memory, which can change in place.
std::string pod_frame_of(JsonView spec);
inline constexpr std::string_view kNeedsRecreate =
    "only images, CPU and memory can change in place: set spec.upgradePolicy.type to Recreate";
// Fails if the change from one pod spec to the other would move it to another QoS class.
Result<> check_same_class(JsonView before, JsonView after);

bool is_being_recycled(const Object& sandbox);
bool has_failed_recycling(const Object& sandbox);
// While it is, what its owner wrote could miss the backup or be overwritten by the restore.
bool is_being_upgraded(const Object& sandbox);
// The message of an upgrade that has failed and has not been edited since, else empty.
std::string_view upgrade_failure_of(const Object& sandbox);

// The hooks, which a Sandbox and a SandboxUpdateOps both have.
Result<> check_hooks(JsonView lifecycle);
// Of two specs, for the type of upgrade that puts a pod's files over its image.
inline constexpr std::string_view kCheckpointRestore = "CheckpointRestore";
Result<> check_same_images(JsonView before, JsonView after);
// A SandboxUpdateOps's own rules.
Result<> check_operation(JsonView spec, const Object* before);
Result<Selector> selector_of(JsonView label_selector);
bool is_active(const Object& operation);
// Fails if one of `all` is active in its namespace, and came first.
Result<> check_only_active(const Object& operation, std::span<const ObjectPtr> all);

}  // namespace sandbar::kruise

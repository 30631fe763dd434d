#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "objects/kinds.h"
#include "objects/last_use.h"
#include "objects/object.h"

// The kubernetes-sigs agent-sandbox kinds: their keys, and what is derived from their fields.
namespace sandbar::agentsandbox {

const Kind& sandbox_kind();
const Kind& template_kind();
const Kind& pool_kind();
const Kind& claim_kind();
const Kind& service_kind();
const Kind& network_policy_kind();

inline constexpr std::string_view kNameHashLabel = "agents.x-k8s.io/sandbox-name-hash";
inline constexpr std::string_view kPoolLabel = "agents.x-k8s.io/warm-pool-sandbox";
inline constexpr std::string_view kTemplateLabel = "agents.x-k8s.io/sandbox-template-ref-hash";
inline constexpr std::string_view kRevisionLabel = "agents.x-k8s.io/sandbox-template-hash";
inline constexpr std::string_view kPodRevisionLabel = "agents.x-k8s.io/sandbox-pod-template-hash";
inline constexpr std::string_view kLaunchLabel = "agents.x-k8s.io/launch-type";
inline constexpr std::string_view kClaimLabel = "agents.x-k8s.io/claim-uid";
inline constexpr std::string_view kCreatedByLabel = "agents.x-k8s.io/created-by";
inline constexpr std::string_view kAdoptableLabel = "agents.x-k8s.io/adoptable";

inline constexpr std::string_view kPodNameAnnotation = "agents.x-k8s.io/pod-name";
inline constexpr std::string_view kTemplateAnnotation = "agents.x-k8s.io/sandbox-template-ref";
inline constexpr std::string_view kAssignedAnnotation = "agents.x-k8s.io/sandbox-name";
inline constexpr std::string_view kObservedAnnotation =
    "agents.x-k8s.io/controller-first-observed-at";
inline constexpr std::string_view kEvictableAnnotation =
    "cluster-autoscaler.kubernetes.io/safe-to-evict";

// Ours, which a user sets. See option_of().
inline constexpr std::string_view kIdleOption = "sandbar.dev/suspend-after-idle";
inline constexpr std::string_view kRecreateOption = "sandbar.dev/recreate-evicted";
inline constexpr std::string_view kWarmEnvOption = "sandbar.dev/warm-env";
inline constexpr std::string_view kRuntimePortOption = "sandbar.dev/runtime-port";
// Ours, which Sandbar sets on a Sandbox: the names of the variables that were added to its template
// after its pod was made, as a JSON array.
inline constexpr std::string_view kHandedEnvAnnotation = "sandbar.dev/handed-env";

inline constexpr int64_t kMostMembers = 10'000;
// What a v1alpha1 claim that names no pool refers to, before its template's name.
inline constexpr std::string_view kShadowPoolPrefix = "shadow-pool-";

// 32-bit FNV-1a in hex, which stands for a name in a label.
std::string name_hash(std::string_view name);

bool is_controlled_by_a(const Object& object, const Kind& kind);
// Still in its pool, and so nobody's.
bool is_pooled(const Object& sandbox);
bool is_suspended(const Object& sandbox);
// Ready, as of its present spec.
bool is_ready_now(const Object& sandbox);
// Where its pod is, or would be.
Key pod_key_of(const Object& sandbox);

// An annotation of a Sandbox or a SandboxTemplate, or else of its podTemplate.
JsonView option_of(const Object& object, std::string_view name);
// Refuses an option whose value means nothing.
Result<> check_options(const Object& object);
// Nothing if the Sandbox is not to be suspended when idle.
std::optional<Duration> idle_limit_of(const Object& sandbox);
// How old kLastUsedAnnotation may be while the Sandbox is in use.
inline Duration stamp_period(Duration idle_limit) { return idle_limit / 4; }

// The container that is to run the agent, for a Sandbox or a SandboxTemplate. Empty for none.
std::string_view agent_container_of(const Object& object, bool by_default);
// The container of a pod that does run it. An annotation alone does not tell, since upstream's
// controller copies one without acting on it.
JsonView agent_container_in(const Object& pod);

// Where the embedded store notes the answer of lost_without_network().
inline constexpr std::string_view kNoEffectAnnotation = "sandbar.dev/no-effect";
// What the object asks for that pods without a network cannot give. Empty if nothing.
std::string_view lost_without_network(const Kind& kind, const Object& object);

}  // namespace sandbar::agentsandbox

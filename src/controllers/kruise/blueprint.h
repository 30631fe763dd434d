#pragma once

#include <string>

#include "controllers/context.h"
#include "store/cache.h"

namespace sandbar::kruise {

// What a Sandbox, SandboxSet or SandboxTemplate says that a sandbox is made of: the fields that the
// three share, with those of a templateRef filled in.
Result<Json> blueprint_of(const Object& source, const Cache& templates);

// A Sandbox, with no owner yet, from a SandboxSet or a SandboxTemplate.
Object make_sandbox(const Object& source, const Json& blueprint);

// The labels and annotations that a sandbox's pod takes from its template.
Json pod_metadata_of(JsonView blueprint);
// What marks the members that a SandboxSet or SandboxTemplate makes now.
std::string revision_for(const Object& source, const Json& blueprint);
// On a set that was taken over: "<our revision>=<the one that OpenKruise gave the same template>".
inline constexpr std::string_view kRevisionAliasAnnotation = "sandbar.dev/revision-alias";
// The value that the set should be given now, if any.
std::string missing_revision_alias(const Object& set, const Json& blueprint);

// The container in which an agent would run: the one that the template names, else the first. Empty
// if the template refuses one.
std::string_view agent_container_of(JsonView blueprint);
// Whether its pod runs an agent that takes an init: ours, or an envd that it brings along.
bool has_agent(JsonView blueprint, const PodHost& host);
// Whether a Sandbox has started with a pod that lacks our agent, and so has another envd or none.
bool lacks_own_agent(const Object& sandbox);
// The reason of its kStartedCondition then.
inline constexpr std::string_view kWithoutAgentReason = "PodReadyWithoutSandbarAgent";
// Whether the sandbox's agent, if it has one, should be given its token now.
bool wants_init(const Object& sandbox);

// On a pod: "<revision> <frame>" of the spec that it was made from, or last changed to.
inline constexpr std::string_view kPodRevisionAnnotation = "sandbar.dev/revision";
std::string revision_mark(const Object& sandbox, const Json& blueprint);
void mark_revision(Object& pod, const Object& sandbox, const Json& blueprint);
// A pod with no mark is current, and has no frame.
bool is_current(const Object& pod, const Object& sandbox);
std::string_view frame_of(const Object& pod);

// On the pod of a Sandbox that has a templateRef: the blueprint that it was made from. A pause
// keeps it in its record, so that no later change of the template stands in the way of the wake.
inline constexpr std::string_view kBlueprintAnnotation = "sandbar.dev/blueprint";
inline constexpr std::string_view kPausedBlueprintField = "blueprint";
// On a pod that is given its checkpoint's files at each start of its container.
inline constexpr std::string_view kNeedsCheckpointLabel = "sandbar.dev/needs-checkpoint";

// `recipes` is the data of the injection ConfigMap.
Result<Object> make_pod(const Object& sandbox, const Json& blueprint, JsonView recipes,
                        const Context& context);
Object make_volume_claim(const Object& sandbox, JsonView claim_template);

}  // namespace sandbar::kruise

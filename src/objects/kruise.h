#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "objects/object.h"

// The OpenKruise Agents kinds: their keys, and what is derived from their fields.
namespace sandbar::kruise {

inline constexpr std::string_view kPrefix = "agents.kruise.io/";
inline constexpr std::string_view kE2bPrefix = "e2b.agents.kruise.io/";
inline constexpr std::string_view kOwnPrefix = "sandbar.dev/";

inline constexpr std::string_view kFinalizer = "agents.kruise.io/sandbox";

inline constexpr std::string_view kPoolLabel = "agents.kruise.io/sandbox-pool";
inline constexpr std::string_view kTemplateLabel = "agents.kruise.io/sandbox-template";
inline constexpr std::string_view kRevisionLabel = "agents.kruise.io/template-hash";
inline constexpr std::string_view kClaimedLabel = "agents.kruise.io/sandbox-claimed";
inline constexpr std::string_view kClaimNameLabel = "agents.kruise.io/claim-name";
inline constexpr std::string_view kIdLabel = "agents.kruise.io/sandbox-id";
inline constexpr std::string_view kReservedLabel = "agents.kruise.io/reserved-failed-sandbox";
inline constexpr std::string_view kInternetLabel = "agents.kruise.io/allow-internet-access";
inline constexpr std::string_view kCreatedByLabel = "agents.kruise.io/created-by";

inline constexpr std::string_view kLockAnnotation = "agents.kruise.io/lock";
inline constexpr std::string_view kOwnerAnnotation = "agents.kruise.io/owner";
inline constexpr std::string_view kClaimTimeAnnotation = "agents.kruise.io/claim-timestamp";

// Where OpenKruise's own manager keeps a sandbox's token, in the clear.
inline constexpr std::string_view kTokenAnnotation = "agents.kruise.io/runtime-access-token";
inline constexpr std::string_view kOldTokenAnnotation = "e2b.agents.kruise.io/envd-access-token";
inline constexpr std::string_view kJwtAnnotation = "security.agents.kruise.io/enable-jwt-auth";

// Ours: the process that made the claim. Replicas learn of each other by it.
inline constexpr std::string_view kClaimerAnnotation = "sandbar.dev/claimer";
// Ours: "<digest of an Idempotency-Key>:<digest of its request>".
inline constexpr std::string_view kIdempotencyAnnotation = "sandbar.dev/idempotency";
// Ours: "true" while spec.shutdownTime is only there in case the claimer dies.
inline constexpr std::string_view kProvisionalAnnotation = "sandbar.dev/provisional-end";
// Ours: the name under which an E2B client asked for the sandbox's template.
inline constexpr std::string_view kTemplateIdAnnotation = "sandbar.dev/template-id";
// Ours, on a claimed Sandbox. The first is sealed; the others hold "true".
inline constexpr std::string_view kEnvAnnotation = "sandbar.dev/env";
inline constexpr std::string_view kSkipInitAnnotation = "sandbar.dev/skip-init";
inline constexpr std::string_view kOpenAgentAnnotation = "sandbar.dev/open-agent";
inline constexpr std::string_view kPrivatePortsAnnotation = "sandbar.dev/private-ports";

// Ours: a Sandbox has been Ready at least once.
inline constexpr std::string_view kStartedCondition = "sandbar.dev/Started";

inline constexpr std::string_view kAgentRuntime = "agent-runtime";
inline constexpr int64_t kMostReplicas = 10'000;

enum class State : uint8_t { kCreating, kAvailable, kRunning, kPaused, kDead };

// Still in its pool, and so nobody's.
bool is_pooled(const Object& sandbox);
// Claimed by OpenKruise itself, before a takeover.
bool claimed_upstream(const Object& sandbox);
// Once true it stays so, unlike Ready. Such a sandbox may be in use, and is never taken back.
bool has_started(const Object& sandbox);
bool is_finished(const Object& sandbox);
// kAvailable is pooled and Ready. kRunning is not pooled and has started, even if a probe fails
// now. kPaused includes the way there and back.
State state_of(const Object& sandbox, Time now);

// "<namespace>--<name>".
std::string long_id(const Object& sandbox);
// The id that E2B's clients know.
std::string id_of(const Object& sandbox);
// The template that E2B's clients know it by: the one asked for, else its pool.
std::string_view template_id_of(const Object& sandbox);

// For spec.shutdownTime: with a fraction only where it has one.
std::string format_deadline(Time time);

// A count, or a percentage of `total` rounded up.
Result<int64_t> count_or_percent(JsonView amount, int64_t total);

// Short, and the same for equal values whatever the order of their fields.
std::string revision_of(const Json& value);

}  // namespace sandbar::kruise

#pragma once

#include <optional>
#include <string_view>

#include "controllers/agentsandbox/status.h"
#include "controllers/context.h"

// What a SandboxClaim may ask of its template, and what that makes of a Sandbox.
namespace sandbar::agentsandbox {

// What needs no template to be refused.
Checked<> check_claim_metadata(const Object& claim, const Settings& settings);

// The Sandbox that the claim gets if it takes none from a pool.
Checked<Object> make_cold_sandbox(const Object& claim, const Object& source);
// Gives a Sandbox the claim's labels, and its pod template the claim's and the template's metadata.
// `source` is null if the template has gone.
Checked<> dress(Object& sandbox, const Object& claim, const Object* source);

// Whether a pool's member could give the claim all that it asks.
bool can_start_warm(const Object& claim, const Object& source, bool agent_by_default);
// A member as it is to be once it is the claim's, given what make_cold_sandbox() gave.
Object sign_over(Object member, const Object& claim, const Object& cold);

// The field of a bound claim that its Sandbox does not reflect. Empty if none.
std::string_view edited_too_late(const Object& claim, const Object& sandbox);
std::optional<Time> end_of(const Object& claim);

}  // namespace sandbar::agentsandbox

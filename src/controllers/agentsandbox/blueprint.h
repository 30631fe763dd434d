#pragma once

#include <string>

#include "controllers/context.h"
#include "controllers/stock.h"

// From a SandboxTemplate to a Sandbox.
namespace sandbar::agentsandbox {

// The labels and annotations of the template's pods, with the template's own options among them.
Json pod_metadata_from(const Object& source);
// With the secure defaults, and no name or owner yet.
Object make_sandbox(const Object& source);
// With no name yet.
Object make_member(const Object& pool, const Object& source, const Settings& settings);

// The same for Sandboxes that run the same pod on the same volumes, whoever wrote them. No label
// is trusted for it: upstream's hashes are of Go's own JSON.
std::string revision_of(const Object& sandbox);

// For a Stock of SandboxWarmPools.
std::optional<Stock::Spot> spot_in_pool(const Object& sandbox);

// What follows from the taking of a member waits for its claim's answer, but no longer than this.
inline constexpr Duration kMostAnswerTime = 500ms;
bool was_just_taken(const ObjectPtr& before, const ObjectPtr& after);
// For a claim: whether it has just reported a Sandbox.
bool was_just_answered(const ObjectPtr& before, const ObjectPtr& after);

Key template_key_of(const Object& pool);
// The same as text, for an Index.
std::string template_term_of(const Object& pool);
bool recreates_outdated(const Object& pool);

}  // namespace sandbar::agentsandbox

#pragma once

#include <string>
#include <string_view>

#include "objects/object.h"

// Where a Sandbox keeps its owner's egress rules.
namespace sandbar::kruise {

// JSON, with E2B's allowOut, denyOut and dnsServers. allow_internet_access is kInternetLabel.
inline constexpr std::string_view kEgressAnnotation = "sandbar.dev/egress";

bool has_egress_rules(const Object& sandbox);
// All four fields, for plan::read_egress_rules(). An annotation that is no JSON object denies all.
Json egress_rules_of(const Object& sandbox);
// The same for the same rules. Empty if it has none.
std::string egress_revision_of(const Object& sandbox);

// On a cluster. The label holds the Sandbox's uid, on its pod and on its NetworkPolicy, whose
// annotation holds egress_revision_of().
inline constexpr std::string_view kEgressLabel = "sandbar.dev/egress-of";
inline constexpr std::string_view kEgressRevisionAnnotation = "sandbar.dev/egress-revision";
Key egress_policy_key(const Object& sandbox);

}  // namespace sandbar::kruise

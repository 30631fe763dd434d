#pragma once

#include "plan/egress.h"

// Between egress rules and Kubernetes' NetworkPolicies.
namespace sandbar::plan {

// All of a spec but its podSelector. It lets out what reachable() gives, and DNS to the cluster's
// own server if every name may be asked for. Domains open nothing.
Json network_policy_spec(const EgressSite& site, const EgressRules& rules);

// Whether a spec limits where its pods connect.
bool limits_egress(JsonView spec);
// The addresses that it opens on every port. A rule for some ports, or for pods, opens none.
AddressSet opened_by_policy(JsonView spec);

}  // namespace sandbar::plan

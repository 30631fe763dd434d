#pragma once

#include "base/error.h"
#include "base/json.h"

namespace sandbar::node {

// What the operator lets pods do, beyond what is safe for a hostile one.
struct Policy {
  bool host_path = false;
  bool privileged = false;
  bool host_namespaces = false;
  bool rootless = false;  // None of those can then be had, nor a shared pid namespace.
};

// Refuses, by name, what `policy` does not allow (kForbidden) and what this node cannot honour
// (kInvalid).
Result<> check_pod_spec(JsonView spec, const Policy& policy);

// The same for the spec of a PersistentVolumeClaim.
Result<> check_claim_spec(JsonView spec);
// And of a PersistentVolume.
Result<> check_volume_spec(JsonView spec, const Policy& policy);

}  // namespace sandbar::node

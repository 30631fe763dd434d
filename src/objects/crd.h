#pragma once

#include <string>

#include "objects/kinds.h"

namespace sandbar {

// Whether the kind needs a CustomResourceDefinition on a cluster.
bool is_custom(const Kind& kind);

// With no conversion webhook, which only a controller in the cluster can add: until it does, older
// versions are listed but not served.
Object crd_of(const Kind& kind);

}  // namespace sandbar

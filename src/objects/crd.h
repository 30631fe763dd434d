#pragma once

#include <string>

#include "objects/kinds.h"

namespace sandbar {

// Whether the kind needs a CustomResourceDefinition on a cluster.
bool is_custom(const Kind& kind);

const Kind& crd_kind();

// Older versions are listed but not served, since that takes a controller in the cluster.
Object crd_of(const Kind& kind);
// Serves them, through the conversion webhook behind `service`.
void convert_through(Object& crd, const Key& service);

}  // namespace sandbar

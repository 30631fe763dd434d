#pragma once

#include <string_view>

#include "base/error.h"
#include "objects/kinds.h"
#include "objects/object.h"

namespace sandbar::agentsandbox {

// Turns an object into `to_version`, which is v1alpha1 or v1beta1, without its group. What that
// version has no field for travels in an annotation, which the way back consumes. An object that
// is of that version already is left alone.
Result<> convert(const Kind& kind, Object& object, std::string_view to_version);

// Whether the claim was written in v1alpha1 with `warmpool: none`.
bool shuns_pools(const Object& claim);

}  // namespace sandbar::agentsandbox

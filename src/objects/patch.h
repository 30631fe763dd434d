#pragma once

#include "base/json.h"

namespace sandbar {

// The same text for equal values, whatever the order of their fields.
std::string to_canonical_json(const Json& value);

// Applies a JSON merge patch (RFC 7386).
void merge_patch(Json& target, const Json& patch);

// The patch that sets all of `wanted`, and removes what `previous` had and `wanted` has not. Fields
// that others wrote are left alone, as by `kubectl apply`.
Json patch_toward(const Json& previous, const Json& wanted);

}  // namespace sandbar

#pragma once

#include "base/json.h"

// JSON merge patches (RFC 7386).
namespace sandbar {

void merge_patch(Json& target, const Json& patch);

// The patch that sets all of `wanted`, and removes what `previous` had and `wanted` has not. Fields
// that others wrote are left alone, as by `kubectl apply`.
Json patch_toward(const Json& previous, const Json& wanted);

}  // namespace sandbar

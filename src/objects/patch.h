#pragma once

#include "base/json.h"

namespace sandbar {

// The same text for equal values, whatever the order of their fields.
std::string to_canonical_json(const Json& value);

// A scalar has depth 1.
size_t depth_of(JsonView value);
// Removes null fields, at any depth.
void drop_nulls(Json& value);

// For lists whose entries have a `name`, such as containers and volumes. Absent if there is none.
JsonView find_named(JsonView list, std::string_view name);
void erase_named(JsonArray& list, std::string_view name);

// Applies a JSON merge patch (RFC 7386).
void merge_patch(Json& target, const Json& patch);

// The patch that sets all of `wanted`, and removes what `previous` had and `wanted` has not. Fields
// that others wrote are left alone, as by `kubectl apply`.
Json patch_toward(const Json& previous, const Json& wanted);

// Holds the `previous` of the next apply. It is kubectl's own, so either tool can follow the other.
inline constexpr std::string_view kLastAppliedAnnotation =
    "kubectl.kubernetes.io/last-applied-configuration";

}  // namespace sandbar

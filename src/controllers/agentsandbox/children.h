#pragma once

#include <string_view>

#include "controllers/context.h"

// What a Sandbox owns: its pod, its Service and its volume claims.
namespace sandbar::agentsandbox {

// The cache of those of one kind, and of nobody else's.
Cache& children_of_kind(Caches& caches, const Kind& kind);

// Whether `child` is the Sandbox's, or may become so. Fails with kForbidden, in upstream's words.
Result<> check_ownership(const Object& child, const Object& sandbox);
// Makes it the Sandbox's, beside any owners that do not control it.
void take_ownership(Object& child, const Object& sandbox);

Object make_pod(const Object& sandbox, const Context& context);
// Brings the pod's labels and annotations in line with the Sandbox, and leaves others' alone.
void copy_pod_metadata(Object& pod, const Object& sandbox);

PodAddress address_of_pod(const Object& pod, const Object& sandbox, const Vault& vault);

Object make_volume_claim(const Object& sandbox, JsonView claim_template);

Object make_service(const Object& sandbox);
// Points it at the Sandbox's pod, and at its ports if the Sandbox asks for a Service.
void aim_service(Object& service, const Object& sandbox);

}  // namespace sandbar::agentsandbox

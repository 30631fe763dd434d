#pragma once

#include <string>

#include "controllers/context.h"
#include "store/cache.h"

namespace sandbar::kruise {

// What a Sandbox, SandboxSet or SandboxTemplate says that a sandbox is made of: the fields that the
// three share, with those of a templateRef filled in.
Result<Json> blueprint_of(const Object& source, const Cache& templates);

// A Sandbox, with no owner yet, from a SandboxSet or a SandboxTemplate.
Object make_sandbox(const Object& source, const Json& blueprint);

// The labels and annotations that a sandbox's pod takes from its template.
Json pod_metadata_of(JsonView blueprint);
// The container that runs the agent: the one that the template names, else the first. Empty if the
// template asks for none.
std::string_view agent_container_of(JsonView blueprint);
// Whether the sandbox's agent, if it has one, should be given its token now.
bool wants_init(const Object& sandbox);

Object make_pod(const Object& sandbox, const Json& blueprint, const Context& context);
Object make_volume_claim(const Object& sandbox, JsonView claim_template);

}  // namespace sandbar::kruise

#pragma once

#include "base/error.h"
#include "objects/kinds.h"
#include "objects/object.h"

namespace sandbar {

// What an API server and the kinds' webhooks do to a write: fills in defaults, and refuses an
// invalid object with the field's name. `before` is null for a new object.
Result<> admit(const Kind& kind, Object& object, const Object* before);

// The refusal of a field that asks for what cannot be done.
Error not_supported(std::string_view field, std::string_view feature);

// The parts of admit(), for kinds that hold a pod's or a claim's template. Errors name `path`.
Result<> admit_labels_and_annotations(JsonView metadata, std::string_view path);
Result<> admit_pod_spec(Json& spec, std::string_view path);
Result<> admit_volume_claim_spec(Json& spec, std::string_view path);

// Each dialect's own rules, for a new or changed spec that fits its schema.
namespace opensandbox {
Result<> admit(const Kind& kind, Object& object, const Object* before);
}  // namespace opensandbox
namespace agentsandbox {
Result<> admit(const Kind& kind, Object& object, const Object* before);
}  // namespace agentsandbox
namespace kruise {

Result<> admit(const Kind& kind, Object& object, const Object* before);
// Those of a SandboxSet or SandboxTemplate, which admit() fills in too.
void fill_defaults(const Kind& kind, Object& object);
// The parts of admit() that controllers repeat, since a cluster may have no webhook.
// `after` is `before` with a patch on its template.
Result<> check_patched_blueprint(JsonView after, JsonView before);
Result<> check_set_sizes(JsonView spec);
inline constexpr std::string_view kDefaultUpdateBudget = "20%";
// A sandbox's variables, from a claim or the E2B API.
Result<> check_env(JsonView env);

}  // namespace kruise

}  // namespace sandbar

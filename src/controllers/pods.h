#pragma once

#include <string>
#include <string_view>

#include "objects/object.h"
#include "plan/lifecycle.h"

// What every dialect reads from a pod, and how it gives one volumes.
namespace sandbar {

// Of a pod, or of any object whose status.phase has the same names. Any other reads as kPending.
plan::Phase phase_of(const Object& object);
std::string_view name_of(plan::Phase phase);

// What is wrong with the first container that cannot start or has ended badly. Empty if none.
std::string container_trouble(const Object& pod);
// Whether a container's image is on its way, or is being tried again.
bool awaits_image(const Object& pod);
// Whether its node or the cluster ended it, rather than its own containers.
bool was_evicted(const Object& pod);

// The claim "<template>-<owner>", with the template's spec and none of its labels.
Object volume_claim_for(const Object& owner, JsonView claim_template);
// Gives `pod_spec` a volume for each of those claims, in place of any of its name.
void attach_volume_claims(Json& pod_spec, const Object& owner, JsonView claim_templates);

}  // namespace sandbar

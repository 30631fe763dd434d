#pragma once

#include "controllers/kruise/sandbox_pods.h"

namespace sandbar::kruise {

// For a pod that is otherwise ready: gives its agent the defaults of a built template, if it has
// any, and waits a while for the template's ready command. `status` records that this is done, for
// each run of the container.
Task<Readiness> start_template(Context context, ObjectPtr sandbox, ObjectPtr pod,
                               PodAddress address, Json& status);

}  // namespace sandbar::kruise

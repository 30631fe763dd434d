#pragma once

#include "node/pods/container_runner.h"
#include "objects/volume_mounts.h"

namespace sandbar::node {

// Mounts a claim or a folder of the host into the running agent's container of `pod`, whose home is
// at `home`.
Task<Result<>> mount_into_pod(Services& services, ObjectPtr pod, Path home, VolumeMount mount);

}  // namespace sandbar::node

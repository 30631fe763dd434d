#pragma once

#include "base/error.h"
#include "base/json.h"

namespace sandbar {

// Applies Kubernetes' strategic merge patch to a pod, a pod template or a task, with the directives
// $patch, $retainKeys, $setElementOrder and $deleteFromPrimitiveList. Lists merge by the keys that
// a pod's do (containers and env by name, and so on); any other list is replaced.
//
// An error names the patch's field, and leaves `target` partly changed.
Result<> strategic_merge(Json& target, JsonView patch);

}  // namespace sandbar

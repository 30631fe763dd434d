#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "objects/opensandbox.h"

namespace sandbar::plan {

// What a pool does with a used pod. By default it deletes it.
struct Recycling {
  bool reuse = false;
  std::optional<opensandbox::RestartConfig> restart;  // Before it is used again.
};

enum class RecycleAction : uint8_t { kDone, kDelete, kRestart, kWait };

struct RecycleStep {
  RecycleAction action = RecycleAction::kDone;
  std::string why;  // For kDelete, where the pool would rather have kept the pod.
  // For kRestart: the record to put on the pod, and then the containers to end.
  std::string record;
  std::vector<std::string> containers;
  Time until;  // For kWait.
};

// `pod` is null if it has gone. `tenure` names this one use of it, so that the record of an
// earlier restart counts for nothing.
RecycleStep plan_recycling(const Recycling& recycling, const Object* pod, std::string_view tenure,
                           Time now);

}  // namespace sandbar::plan

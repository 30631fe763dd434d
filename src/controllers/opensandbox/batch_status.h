#pragma once

#include <string>
#include <vector>

#include "controllers/opensandbox/task_board.h"

namespace sandbar::opensandbox {

// What one look at a batch has found.
struct Findings {
  PodsByIndex members;
  TaskRound tasks;
  Trouble blockage;                 // Why it cannot get its pods.
  Trouble pool_trouble;             // Why its pool's pods fail, while it waits for them.
  std::vector<std::string> losses;  // Such as "pod a at index 3".
};

Json batch_status_of(const Object& batch, const Findings& findings, Time now);

// With all that its schema requires.
Json status_as_it_is(const Object& batch);
// The same, but for one more condition.
Json status_with(const Object& batch, const Condition& condition, Time now);

// For the annotation. An index that has no address has an empty one, unless no later index has a
// pod.
std::string endpoints_of(const PodsByIndex& members);

}  // namespace sandbar::opensandbox

#pragma once

#include <cstdint>
#include <optional>

#include "base/times.h"

namespace sandbar::plan {

enum class Phase : uint8_t { kPending, kRunning, kSucceeded, kFailed };

// A sandbox: one pod, under a name of its own, until a deadline.
struct Life {
  Phase phase = Phase::kPending;
  std::optional<Phase> pod;  // Of its own pod, if it has one.
  bool name_taken = false;   // By a pod that is not its own.
  std::optional<Time> deadline;

  // It outlives its pods: one that is lost is made again, and `phase` means nothing. The rest are
  // for such a sandbox alone.
  bool durable = false;
  bool retained = false;  // Past its deadline it stays, with no pod.
  bool suspended = false;
  bool evicted = false;  // Its pod was ended from outside, and is to be replaced.

  [[nodiscard]] bool has_expired(Time now) const { return deadline && *deadline <= now; }
};

enum class Step : uint8_t {
  kNone,
  kCreatePod,
  kAwaitName,
  kReportLoss,  // The pod vanished with all that was in it. A new one would hide that.
  kRemove,
};

struct LifePlan {
  Step step = Step::kNone;
  Phase phase = Phase::kPending;
  bool remove_pod = false;

  bool operator==(const LifePlan&) const = default;
};

LifePlan plan_life(const Life& life, Time now);

}  // namespace sandbar::plan

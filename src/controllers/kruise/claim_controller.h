#pragma once

#include <map>

#include "controllers/kruise/allocator.h"
#include "controllers/rush.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Fills each SandboxClaim from its SandboxSet, and removes the claim some time after that.
class ClaimController {
 public:
  ClaimController(const Context& context, Allocator& allocator, Rush& rush);
  void start() { queue_.start(); }

 private:
  struct Progress {
    std::string uid;
    int64_t claimed = 0;  // It never falls: what was delivered and removed is not claimed again.
    Time resting_until;   // After a sandbox failed to start.
    Time reported;        // When its status was last written.
  };

  void wake_claims_on(const Key& set);
  Task<Result<>> reconcile(Key key);
  Task<Result<>> expire(ObjectPtr claim);
  // Counts what it gets in `progress`. Gives the last failure, if any sandbox could not be had.
  Task<Result<>> fill(ObjectPtr claim, ObjectPtr set, Time deadline, Progress& progress);
  Task<Result<>> learn_of_earlier_claims(ObjectPtr claim);
  Progress& progress_of(const Object& claim);
  Task<Result<>> complete(ObjectPtr claim, std::string reason, std::string message);

  Context context_;
  Allocator& allocator_;
  Rush& rush_;
  Cache& claims_;
  Cache& sets_;
  Cache& sandboxes_;
  Index sandboxes_by_owner_;
  Index open_claims_by_set_;
  std::map<Key, Progress> progress_;  // Only a claim's own reconcile touches its entry.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise

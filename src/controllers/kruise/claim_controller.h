#pragma once

#include <map>

#include "controllers/kruise/allocator.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Fills each SandboxClaim from its SandboxSet, and removes the claim some time after that.
class ClaimController {
 public:
  ClaimController(const Context& context, Allocator& allocator);
  void start() { queue_.start(); }

 private:
  Task<Result<>> reconcile(Key key);
  Task<Result<>> expire(ObjectPtr claim);
  // Gives the last failure, if any sandbox could not be had.
  Task<Result<>> fill(ObjectPtr claim, ObjectPtr set, Time deadline);
  [[nodiscard]] int64_t count_claimed(const Object& claim) const;
  Task<Result<>> complete(ObjectPtr claim, std::string reason, std::string message);

  Context context_;
  Allocator& allocator_;
  Cache& claims_;
  Cache& sets_;
  Cache& sandboxes_;
  Index sandboxes_by_owner_;
  Index open_claims_by_set_;
  std::map<Key, Time> resting_until_;  // After a sandbox failed to start.
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise

#pragma once

#include <deque>
#include <map>

#include "controllers/context.h"
#include "controllers/kruise/pledges.h"
#include "store/index.h"
#include "store/work_queue.h"

namespace sandbar::kruise {

// Runs each SandboxUpdateOps: gives the sandboxes that it selects their new template and hooks, a
// few at a time, and counts what the Sandbox controller makes of them.
class UpdateController {
 public:
  explicit UpdateController(const Context& context);
  void start() { queue_.start(); }

 private:
  // The sandboxes yet to be started, by name. A restart works them out again.
  struct Backlog {
    std::string uid;
    std::deque<Key> keys;
  };
  struct Progress {
    int64_t updated = 0;
    int64_t updating = 0;
    std::vector<std::string> failures;
  };

  Task<Result<>> reconcile(Key key);
  Task<Result<>> advance(ObjectPtr operation);
  Result<Backlog> survey(const Object& operation) const;
  // Nothing if the operation is not for this sandbox.
  Result<std::optional<Object>> changed(const Object& operation, const Selector& selector,
                                        const Object& sandbox) const;
  // Leaves in `operation` what it wrote to it.
  Task<Result<>> start_next(ObjectPtr& operation, Backlog& backlog, Progress& progress);
  Task<Result<Progress>> tally(ObjectPtr operation);
  Task<Result<>> publish(ObjectPtr operation, Progress progress, int64_t waiting, std::string phase,
                         Condition failure);
  Task<Result<>> release(ObjectPtr operation);

  Context context_;
  Cache& operations_;
  Cache& sandboxes_;
  Cache& templates_;
  Pledges pledges_;
  Index sandboxes_by_operation_;
  std::map<Key, Backlog> backlogs_;
  WorkQueue queue_;
  std::vector<Subscription> listening_;
};

}  // namespace sandbar::kruise
